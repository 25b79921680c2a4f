"""Mutual TLS between the head and its workers, with certificates from the cluster's own authority."""

from __future__ import annotations

import errno
import select
import socket
import ssl
from contextlib import suppress
from typing import Any, Callable

from skyiac.runtime.channel import Channel, accept_from
from skyiac.runtime.directory import AgentDirectory, Settings
from skyiac.runtime.loop import Loop, Timer, cancel

_HANDSHAKE_TIMEOUT = 10
_MAX_HANDSHAKES = 256


class TlsChannel(Channel):
    would_block = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


class Listener:
    """Calls `on_peer` with the certificate name and the socket of each authenticated peer."""

    def __init__(
        self, loop: Loop, directory: AgentDirectory, settings: Settings, on_peer: Callable[[str, socket.socket], object]
    ) -> None:
        self._loop = loop
        self._context = _context(directory, ssl.PROTOCOL_TLS_SERVER)
        self._on_peer = on_peer
        self._handshakes: dict[ssl.SSLSocket, Timer] = {}
        listener = _listen(settings.members[0].ip, settings.ports)
        self.port: int = listener.getsockname()[1]
        accept_from(loop, listener, self._accept)

    def _accept(self, plain: socket.socket) -> None:
        if len(self._handshakes) >= _MAX_HANDSHAKES:
            self._release(next(iter(self._handshakes))).close()
        try:
            plain.setblocking(False)
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            stream = self._context.wrap_socket(plain, server_side=True, do_handshake_on_connect=False)
        except OSError:
            plain.close()
            return
        self._handshakes[stream] = self._loop.later(_HANDSHAKE_TIMEOUT, lambda: self._release(stream).close())
        self._handshake(stream)

    def _handshake(self, stream: ssl.SSLSocket) -> None:
        try:
            stream.do_handshake()
            name = _peer_name(stream)
        except (ssl.SSLWantReadError, ssl.SSLWantWriteError) as error:
            events = select.POLLIN if isinstance(error, ssl.SSLWantReadError) else select.POLLOUT
            self._loop.watch(stream.fileno(), lambda: self._handshake(stream), events)
        except OSError:
            self._release(stream).close()
        else:
            self._on_peer(name, self._release(stream))

    def _release(self, stream: ssl.SSLSocket) -> ssl.SSLSocket:
        cancel(self._handshakes.pop(stream))
        self._loop.ignore(stream.fileno())
        return stream


def dial(directory: AgentDirectory, settings: Settings, port: int) -> socket.socket:
    """Connect to the head, blocking. Its name is resolved each time, since a restarted pod has a new address."""
    head = settings.members[0]
    with socket.create_connection((head.ip, port), timeout=min(_HANDSHAKE_TIMEOUT, settings.lease / 6)) as plain:
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        stream = _context(directory, ssl.PROTOCOL_TLS_CLIENT).wrap_socket(plain)
    if _peer_name(stream) != head.name:
        stream.close()
        raise ssl.SSLError("the peer is not the head")
    return stream


def _context(directory: AgentDirectory, protocol: Any) -> ssl.SSLContext:
    context = ssl.SSLContext(protocol)
    context.check_hostname = False  # Certificates name a member of the cluster, not an address.
    context.verify_mode = ssl.CERT_REQUIRED
    context.minimum_version = ssl.TLSVersion.TLSv1_3 if ssl.HAS_TLSv1_3 else ssl.TLSVersion.TLSv1_2
    context.load_verify_locations(directory.trusted)
    context.load_cert_chain(directory.identity)
    return context


def _peer_name(stream: ssl.SSLSocket) -> str:
    certificate: Any = stream.getpeercert()
    return str(dict(part[0] for part in certificate["subject"]).get("commonName"))


def _listen(ip: str, ports: list[int]) -> socket.socket:
    for port in ports:
        try:
            listener = _bind(ip, port)
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
        else:
            listener.setblocking(False)
            return listener
    raise OSError(errno.EADDRINUSE, f"every port that the head may use is taken: {', '.join(map(str, ports))}")


def _bind(ip: str, port: int) -> socket.socket:
    """Bind to `ip` alone if it is an address of this machine.

    A name, or an address behind NAT, needs every interface.
    """
    try:
        with suppress(socket.gaierror):
            family = socket.getaddrinfo(ip, port, flags=socket.AI_NUMERICHOST)[0][0]
            return socket.create_server((ip, port), family=family)
    except OSError as error:
        if error.errno != errno.EADDRNOTAVAIL:
            raise
    if socket.has_dualstack_ipv6():
        return socket.create_server(("", port), family=socket.AF_INET6, dualstack_ipv6=True)
    return socket.create_server(("", port))
