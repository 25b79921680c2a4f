"""The two questions that the front asks of a replica: whether it is ready, and whether it is still there."""

from __future__ import annotations

import http.client
import ipaddress
import socket
import ssl
from contextlib import closing
from http import HTTPStatus
from urllib.parse import quote

from skyiac.runtime.service.caddy_config import CHECK_HEADER, SERVER_DOWN
from skyiac.runtime.wire import Message

CHECK_TIMEOUT = 1.2
_NOT_LISTENING = "its server does not listen"


class Unhealthy(Exception):  # noqa: N818
    """Its text says why, and holds nothing of the probe, which may have secrets."""


def split_address(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    return host.strip("[]"), int(port)


def client_context(identity_file: str, peer: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False  # It trusts one certificate, wherever that is.
    context.load_verify_locations(cadata=peer)
    context.load_cert_chain(identity_file)
    return context


def probe(address: str, context: ssl.SSLContext | None, request: Message) -> str:
    """Send the readiness probe, and return the IP address at which it passed."""
    headers = {name: value.encode() for name, value in request["headers"].items()}
    body = None if request["body"] is None else request["body"].encode()
    if body is not None and "content-type" not in map(str.lower, headers):
        headers["Content-Type"] = b"application/json"
    path = quote(request["path"], safe="%/:=&?~+!$,;'@()*[]")
    try:
        with closing(_connection(address, context, request["timeout"])) as connection:
            connection.connect()
            ip: str = connection.sock.getpeername()[0]
            connection.request("GET" if body is None else "POST", path, body, headers)
            with connection.getresponse() as response:
                status = response.status
                response.read1(1 << 16)
    except (OSError, http.client.HTTPException) as error:
        raise Unhealthy(_describe(error, context, request["timeout"])) from None
    except ValueError:
        raise Unhealthy("its probe has a header that HTTP does not allow") from None
    if status != HTTPStatus.OK:
        raise Unhealthy(_NOT_LISTENING if context and status == SERVER_DOWN else f"its probe got status {status}")
    return ip


class Checker:
    """Asks whether a replica's server listens. That costs the server no request, so it can be asked often."""

    def __init__(self, address: str, context: ssl.SSLContext | None) -> None:
        self._context = context
        self._connection = _connection(address, context, CHECK_TIMEOUT)

    def check(self, ip: str) -> None:
        try:
            is_listening = self._ask_gateway() if self._context else listens(ip, self._connection.port)
        except (OSError, http.client.HTTPException) as error:
            self.close()
            raise Unhealthy(_describe(error, self._context, CHECK_TIMEOUT)) from None
        if not is_listening:
            raise Unhealthy(_NOT_LISTENING)

    def close(self) -> None:
        self._connection.close()

    def _ask_gateway(self) -> bool:
        self._connection.request("GET", "/", headers={CHECK_HEADER: "true"})
        with self._connection.getresponse() as response:
            response.read()
            return response.status == HTTPStatus.OK


def listens(host: str, port: int) -> bool:
    """Whether something listens there. On loopback, silence only means a busy server whose backlog is full."""
    is_loopback = host == "localhost" or ipaddress.ip_address(host.partition("%")[0]).is_loopback
    try:
        socket.create_connection((host, port), 0.1 if is_loopback else CHECK_TIMEOUT).close()
    except socket.timeout:
        if not is_loopback:
            raise
    except OSError:
        return False
    return True


def _connection(address: str, context: ssl.SSLContext | None, timeout: float) -> http.client.HTTPConnection:
    host, port = split_address(address)
    if context:
        return http.client.HTTPSConnection(host, port, timeout=timeout, context=context)
    return http.client.HTTPConnection(host, port, timeout=timeout)


def _describe(error: Exception, context: ssl.SSLContext | None, timeout: float) -> str:
    if isinstance(error, socket.timeout):
        return f"it did not answer within {timeout:g} s"
    if isinstance(error, ConnectionRefusedError):
        return "its gateway does not listen" if context else _NOT_LISTENING
    if isinstance(error, OSError):
        return f"the connection to it failed: {error.strerror or error}"
    return "its answer is not HTTP"
