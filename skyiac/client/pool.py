"""A host of an SSH pool, before and beside any agent. The other end is `skyiac.runtime.machine.pool`."""

from typing import Any

from skyiac.client.install import call
from skyiac.errors import SkyiacError
from skyiac.remote.node import Node
from skyiac.remote.openssh import SshAddress
from skyiac.remote.ssh import SshTransport

_PYTHONS = ("/usr/bin/python3", "python3", *(f"python3.{minor}" for minor in range(14, 7, -1)), "python")
"""The system's first: it outlasts whatever environment the user has active today."""
_FIND_PYTHON = """
for python; do
  "$python" -c 'import sqlite3, ssl, sys; assert sys.version_info >= (3, 8); print(sys.executable)' && exit
done 2>/dev/null
"""


class PoolHost:
    def __init__(self, address: SshAddress) -> None:
        self._address = address
        self._python: str | None = None

    def ask(self, function: str, **arguments: object) -> Any:
        node = Node("ssh", self._address.to_json(), self._address.host, self._python or self._find_python(), "/", "/")
        return call(node, f"machine.pool:{function}", **arguments)

    def _find_python(self) -> str:
        transport = SshTransport(self._address)
        self._python = transport.run(["sh", "-c", _FIND_PYTHON, "sh", *_PYTHONS]).stdout.decode().strip()
        if not self._python:
            message = f"{self._address.host} has no Python 3.8 or later"
            raise SkyiacError("no-python", message, "install python3 there, as with `sudo apt install python3`")
        return self._python
