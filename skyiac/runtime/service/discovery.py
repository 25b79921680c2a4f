"""Tells Caddy which replicas take requests, as the DNS records of its dynamic upstreams (RFC 1035 and 2782).

An upstream's name is `ID-COPY.ADDRESS.invalid.`, with its IP address in hexadecimal. Caddy has no weighted least load,
but counts requests by name: so a replica is listed under as many names as its weight asks for.
"""

from __future__ import annotations

import ipaddress
import re
import socketserver
import struct
import threading
from contextlib import suppress
from typing import Callable, Mapping, NamedTuple, Sequence

REPLICAS = "replicas.invalid."
REFRESH = 0.2
"""The seconds for which Caddy keeps an answer."""

_A, _AAAA, _SRV = 1, 28, 33
_HEADER = struct.Struct("!6H")
_ANSWER_FLAGS = 0x8580  # An authoritative response, with no error.
_NAME_IN_QUESTION = 0xC000 | _HEADER.size
_UPSTREAM = re.compile(r"(\d+)-\d+\.([0-9a-f]{8}|[0-9a-f]{32})\.invalid\.")
_MAX_COPIES = 32
_MAX_RECORDS = 800
"""As many as fit in the 64 KiB of an answer."""
_TOLERANCE = 0.1


class Upstream(NamedTuple):
    name: str
    port: int


_NOBODY = Upstream("nobody.invalid.", 1)
"""A name with no address, on which requests wait. Caddy would take an empty answer for a failure, and keep the last."""


def upstreams_of(replica: int, ip: str, port: int, copies: int) -> list[Upstream]:
    address = ipaddress.ip_address(ip.partition("%")[0]).packed.hex()
    return [Upstream(f"{replica}-{copy}.{address}.invalid.", port) for copy in range(copies)]


def replica_of(upstream: str) -> int | None:
    match = _UPSTREAM.match(upstream)
    return int(match[1]) if match else None


def copies_for(weights: Mapping[int, float]) -> dict[int, int]:
    """The smallest whole numbers that are in about the ratio of `weights`, as far as the limits allow."""
    largest = max(weights.values(), default=0) or 1
    for most in range(1, min(_MAX_COPIES, _MAX_RECORDS // max(len(weights), 1) or 1) + 1):
        exact = {replica: weight / largest * most for replica, weight in weights.items()}
        copies = {replica: max(round(share), 1) for replica, share in exact.items()}
        if all(abs(copies[replica] - share) <= _TOLERANCE * share for replica, share in exact.items()):
            break
    return copies


def serve(upstreams: Callable[[], Sequence[Upstream]]) -> str:
    """Answer queries over TCP on loopback from now on, and return the address."""

    class Handler(socketserver.StreamRequestHandler):
        timeout = 5

        def handle(self) -> None:
            with suppress(OSError, ValueError, IndexError, struct.error):
                reply = _answer(self.rfile.read(int.from_bytes(self.rfile.read(2), "big")), upstreams)
                self.wfile.write(struct.pack("!H", len(reply)) + reply)

    class Server(socketserver.ThreadingTCPServer):
        daemon_threads = True
        request_queue_size = 1024

    server = Server(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(None,), daemon=True).start()
    return f"127.0.0.1:{server.server_address[1]}"


def _answer(query: bytes, upstreams: Callable[[], Sequence[Upstream]]) -> bytes:
    name, position = "", _HEADER.size
    while length := query[position]:
        name += query[position + 1 : position + 1 + length].decode() + "."
        position += 1 + length
    (kind,) = struct.unpack_from("!H", query, position + 1)
    records = []
    if (name, kind) == (REPLICAS, _SRV):
        # Priorities keep the order, which round robin needs.
        for priority, each in enumerate(upstreams() or [_NOBODY]):
            labels = b"".join(bytes([len(label)]) + label.encode() for label in each.name.split("."))
            records.append(struct.pack("!3H", priority, 0, each.port) + labels)
    elif (match := _UPSTREAM.fullmatch(name)) and kind == (_A if len(match[2]) == 8 else _AAAA):
        records.append(bytes.fromhex(match[2]))
    header = query[:2] + _HEADER.pack(0, _ANSWER_FLAGS, 1, len(records), 0, 0)[2:]
    answers = (struct.pack("!3HIH", _NAME_IN_QUESTION, kind, 1, 0, len(data)) + data for data in records)
    return header + query[_HEADER.size : position + 5] + b"".join(answers)
