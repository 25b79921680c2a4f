"""Keeps a block of host names in a hosts file."""

from __future__ import annotations

import os
import re
from typing import Mapping

from skyiac.runtime.directory import AgentDirectory, Settings, read_text

SYSTEM_HOSTS = "/etc/hosts"
_BEGIN, _END = "# Begin skyiac job group\n", "# End skyiac job group\n"
_BLOCK = re.compile(f"{_BEGIN}.*?{_END}", re.DOTALL)
# In place, since the file may be a mount point, and never empty, since jobs read it meanwhile.
_WRITE_IN_PLACE = 'cat 1<>"$0" && truncate -s "$1" "$0"'


def private_hosts(agent_dir: str) -> str:
    """The file that is mounted at `/etc/hosts` for jobs that run in a container, or on another's machine."""
    return f"{agent_dir}/hosts"


def with_names(text: str, addresses: Mapping[str, str]) -> str:
    """The text of a hosts file, with these names in place of skyiac's earlier ones."""
    others = _BLOCK.sub("", text)
    others += "\n" * (others[-1:] not in ("", "\n"))
    lines = "".join(f"{address} {name}\n" for name, address in sorted(addresses.items()))
    return others + (_BEGIN + lines + _END if lines else "")


class HostsFile:
    """The file that the node's jobs see as `/etc/hosts`."""

    def __init__(self, directory: AgentDirectory, settings: Settings) -> None:
        assert settings.group
        is_private = settings.group["shares_host"] or SYSTEM_HOSTS in settings.binds
        self.path = private_hosts(directory.path) if is_private else SYSTEM_HOSTS
        if is_private and not os.path.exists(self.path):
            _write_in_place(self.path, with_names(read_text(SYSTEM_HOSTS) or "", {}).encode())
            os.chmod(self.path, 0o644)

    def update(self, addresses: Mapping[str, str]) -> None:
        """Raises `OSError` if the file cannot be written."""
        before = read_text(self.path) or ""
        if (after := with_names(before, addresses)) == before:
            return
        try:
            _write_in_place(self.path, after.encode())
        except PermissionError:
            from skyiac.runtime import programs

            argv = ["sudo", "-n", "sh", "-c", _WRITE_IN_PLACE, self.path, str(len(after.encode()))]
            done = programs.run(argv, input=after)
            if read_text(self.path) != after:  # The agent reaps its children, so the exit code may be lost.
                raise OSError(f"cannot write {self.path}: {programs.last_line(done.stderr)}") from None


def _write_in_place(path: str, content: bytes) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o644), "wb") as file:
        file.write(content)
        file.truncate()
