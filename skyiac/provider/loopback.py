"""A gRPC server on loopback that serves only its own user.

Pulumi's engine dials a TCP port and sends no credential, so the kernel is asked whose socket is at the other end.
"""

import os
import socket
import struct
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

import grpc

_HOST = "127.0.0.1"

# From Linux's netlink.h, sock_diag.h and inet_diag.h.
_NETLINK_SOCK_DIAG = 4
_SOCK_DIAG_BY_FAMILY = 20
_NLM_F_REQUEST = 1
_TCP_ESTABLISHED = 1
_TCP_LISTEN = 10
_ANY = 0xFFFFFFFF
_HEADER = struct.Struct("=IHHII")
_REQUEST = struct.Struct("=BBxxIHH16s16sIII")
_REPLY = struct.Struct("=4xH10xxB62xI")
"""The message's type, the socket's state, and its owner."""

Address = tuple[str, int]


@contextmanager
def serving_own_user(
    register: Callable[[grpc.Server], object], executor: ThreadPoolExecutor, options: Sequence[tuple[str, Any]]
) -> Iterator[int]:
    """Serve on loopback, and yield the port. `register` adds the services."""
    guard = _OwnUserOnly()
    server = grpc.server(executor, interceptors=[guard], options=options)
    register(server)
    port = server.add_insecure_port(f"{_HOST}:0")
    if _can_tell_owners():
        guard.address = (_HOST, port)
    server.start()
    try:
        yield port
    finally:
        server.stop(grace=0)


class _OwnUserOnly(grpc.ServerInterceptor):
    address: Address | None = None
    """The server's address. None on a system that does not report who connects."""

    def intercept_service(self, continuation: Callable[[Any], Any], handler_call_details: Any) -> Any:
        if (handler := continuation(handler_call_details)) is None:
            return None
        kind = "_".join(
            "stream" if each else "unary" for each in (handler.request_streaming, handler.response_streaming)
        )

        def guarded(request: Any, context: grpc.ServicerContext) -> Any:
            if not self._admits(context.peer()):
                context.abort(grpc.StatusCode.PERMISSION_DENIED, "this server is for the user who started it")
            return getattr(handler, kind)(request, context)

        make_handler = getattr(grpc, f"{kind}_rpc_method_handler")
        return make_handler(guarded, handler.request_deserializer, handler.response_serializer)

    def _admits(self, peer: str) -> bool:
        """Return whether the peer is this user.

        It is checked for each call, since another user can reuse a closed port.
        """
        if self.address is None:
            return True
        family, _, address = peer.partition(":")
        host, _, port = address.rpartition(":")
        return family == "ipv4" and _owner((host, int(port)), self.address, _TCP_ESTABLISHED) == os.geteuid()


def _can_tell_owners() -> bool:
    with socket.create_server((_HOST, 0)) as own:
        return _owner(own.getsockname(), ("0.0.0.0", 0), _TCP_LISTEN) == os.geteuid()


def _owner(local: Address, remote: Address, state: int) -> int | None:
    """Return the uid of a TCP socket, if it is in `state`. One that its process has closed is reported as root's."""
    if sys.platform != "linux":
        return None
    ports = (socket.htons(local[1]), socket.htons(remote[1]))
    hosts = (socket.inet_aton(local[0]), socket.inet_aton(remote[0]))
    request = _REQUEST.pack(socket.AF_INET, socket.IPPROTO_TCP, _ANY, *ports, *hosts, 0, _ANY, _ANY)
    header = _HEADER.pack(_HEADER.size + _REQUEST.size, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST, 0, 0)
    with suppress(OSError, struct.error), socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG) as link:
        link.send(header + request)
        kind, found_state, uid = _REPLY.unpack_from(link.recv(4096))
        return int(uid) if (kind, found_state) == (_SOCK_DIAG_BY_FAMILY, state) else None
    return None
