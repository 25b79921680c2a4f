"""The transport to a node on this machine."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from skyiac.remote.transport import ChildProcess, Process, Transport


class LocalTransport(Transport):
    def spawn(self, argv: Sequence[str]) -> Process:
        return ChildProcess(argv, _bare_environment())

    def attach(self, argv: Sequence[str], *, terminal: bool) -> int:
        return subprocess.call(argv, env=_bare_environment())

    def local_path(self, path: str) -> Path:
        return Path(path)


def _bare_environment() -> dict[str, str]:
    """Return only the variables that a remote login would have. The caller's can hold the state's passphrase."""
    return {name: os.environ[name] for name in ("PATH", "HOME", "LANG", "TERM", "TMPDIR") if name in os.environ}


def connect(address: Mapping[str, Any]) -> Transport:
    return LocalTransport()
