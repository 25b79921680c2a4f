"""The socket on which a front or a gateway takes connections."""

from __future__ import annotations

import socket
import struct
import sys
from array import array
from contextlib import contextmanager, suppress
from typing import Iterator

_BACKLOG = 4096
_ATTACH_FILTER, _DETACH_FILTER = 26, 27
_DROP_SYN = (  # Classic BPF, which on a TCP socket sees a packet from its TCP header on.
    (0x30, 0, 0, 13),  # Load the flags.
    (0x45, 0, 1, 0x02),  # If SYN is set,
    (0x06, 0, 0, 0),  # drop it,
    (0x06, 0, 0, 0xFFFFFFFF),  # or else keep all of it.
)


def listen(host: str, port: int) -> socket.socket:
    """Listen on `host`, or on every address if that is empty."""
    is_dual = not host and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if is_dual or ":" in host else socket.AF_INET
    return socket.create_server((host, port), family=family, backlog=_BACKLOG, dualstack_ipv6=is_dual)


@contextmanager
def paused(listener: socket.socket) -> Iterator[None]:
    """Leave new connections unanswered, so that their clients' kernels try again a second later. Only Linux can."""
    program = array("B", b"".join(struct.pack("HBBI", *instruction) for instruction in _DROP_SYN))
    is_paused = False
    if sys.platform == "linux":
        with suppress(OSError):  # A sandbox may have no socket filters.
            reference = struct.pack("HP", len(_DROP_SYN), program.buffer_info()[0])
            listener.setsockopt(socket.SOL_SOCKET, _ATTACH_FILTER, reference)
            is_paused = True
    try:
        yield
    finally:
        if is_paused:
            listener.setsockopt(socket.SOL_SOCKET, _DETACH_FILTER, 0)
