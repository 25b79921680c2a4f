"""Runs operations on a host of an SSH pool, which needs no agent. The other end is `skyiac.runtime.pool`."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from skyiac.client import binaries
from skyiac.client.buckets import Bucket
from skyiac.client.contents import RemotePath
from skyiac.client.copies import upload
from skyiac.client.install import call, ship
from skyiac.errors import SkyiacError
from skyiac.remote.node import Node
from skyiac.remote.openssh import SshAddress
from skyiac.remote.ssh import SshTransport
from skyiac.remote.transport import Transport
from skyiac.runtime.binaries import RCLONE, platform_name

_PYTHONS = ("/usr/bin/python3", "python3", *(f"python3.{minor}" for minor in range(14, 7, -1)), "python")
"""The interpreters to try. The system's comes first, since it outlives any environment that the user has activated."""
_FIND_PYTHON = """
for python; do
  "$python" -c 'import sqlite3, ssl, sys; assert sys.version_info >= (3, 8); print(sys.executable)' && exit
done 2>/dev/null
"""
# The directory is removed when stdin closes, so even if skyiac is killed. It is not in /tmp, which is often noexec.
_HOLD_SCRATCH = 'made=$(mktemp -d ~/.skyiac-scratch.XXXXXX) && echo "$made" && cat; rm -rf "$made"'


class PoolHost:
    def __init__(self, address: SshAddress) -> None:
        self._address = address
        self._python: str | None = None

    def ask(self, function: str, **arguments: object) -> Any:
        return call(self._as_node("/"), f"pool:{function}", **arguments)

    def locate(self, path: str) -> RemotePath:
        return RemotePath(self._as_node("/"), path)

    def check_bucket(self, bucket: Bucket, inherited: str) -> None:
        """Check that a node on this host could read the bucket.

        `inherited` matches the login's variables that it gets.
        """
        asked = {"url": bucket.url, "store": bucket.store, "variables": bucket.variables, "inherited": inherited}
        with self._scratch() as scratch:
            node = self._as_node(scratch)
            check = partial(call, node, "sources.main:check_bucket", scratch=scratch, **asked)
            if not check(offered_platform=platform_name()):
                ship(node)
                upload(node, binaries.find(RCLONE), f"{scratch}/rclone")
                check(offered_platform=None)

    def _as_node(self, directory: str) -> Node:
        self._python = self._python or find_python(SshTransport(self._address), self._address.host)
        return Node("ssh", self._address.to_json(), self._address.host, self._python, directory, directory)

    @contextmanager
    def _scratch(self) -> Iterator[str]:
        with SshTransport(self._address).spawn(["sh", "-c", _HOLD_SCRATCH]) as process:
            with process.stream.makefile() as output:
                path = output.readline().rstrip("\n")
            try:
                if not path:
                    raise SkyiacError("node-error", f"node {self._address.host}: {process.wait().stderr.strip()}")
                yield path
            finally:
                with suppress(OSError):
                    process.stream.shutdown(socket.SHUT_WR)
                process.wait()


def find_python(transport: Transport, host: str) -> str:
    if python := transport.run(["sh", "-c", _FIND_PYTHON, "sh", *_PYTHONS]).stdout.decode().strip():
        return python
    message = f"{host} has no Python 3.8 or later"
    raise SkyiacError("no-python", message, "install python3 there, as with `sudo apt install python3`")
