"""Starts a job on a terminal inside a container, which only Docker can make. Docker's client runs on the held one."""

from __future__ import annotations

import os
import threading
from contextlib import contextmanager, suppress
from typing import Iterator, Mapping, Sequence

from skyiac.runtime import programs
from skyiac.runtime.directory import AgentDirectory, remove
from skyiac.runtime.launch import state_directory
from skyiac.runtime.machine.container_job import PROVIDE_SUDO, encode_variables, own_mark
from skyiac.runtime.terminal.holder import open_terminal

# Docker holds back the first of the keys that detach, by default Ctrl-P, and cannot do without them.
OPTIONS = ("--tty", "--detach-keys=ctrl-^,ctrl-_,ctrl-@,ctrl-^,ctrl-_")
# A session's leader that opens a terminal gets it as its controlling one, and so Docker hears of a new size.
_ON_TERMINAL = 'exec "$@" <>"$0" >&0 2>&0'
# Docker before 23 sets the size only after the start. Opened for writing too, the pipe cannot block for ever.
_START = rf"""
ulimit -Sx "$1" || exit
[[ $(stty size 2>/dev/null) != '0 0' ]] || stty rows "$3" cols "$4"
variables=()
while IFS= read -r -d '' -t 30 pair || exit; [[ $pair ]]; do variables+=("$pair"); done <>"$2" || exit
shift 4
{PROVIDE_SUDO}
export "${{variables[@]}}" && exec "$@"
"""


@contextmanager
def started(
    directory: AgentDirectory,
    job: str,
    docker: Sequence[str],
    docker_env: Mapping[str, str],
    argv: Sequence[str],
    variables: Mapping[str, str],
) -> Iterator[int]:
    """Start `argv` once the job's client is there, and yield a descriptor from which its exit code can be read.

    The variables travel through a named pipe in the home: Docker would show them to anyone who may inspect it.
    """
    terminal = open_terminal(directory, job, is_raw=True)
    pipe = f"{state_directory(directory.read_settings().home)}/terminal-{job}"
    os.makedirs(os.path.dirname(pipe), exist_ok=True)
    remove(pipe)
    os.mkfifo(pipe, 0o600)
    try:
        data = encode_variables({**variables, **terminal.variables})
        threading.Thread(target=_write, args=(os.open(pipe, os.O_RDWR), data), daemon=True).start()
        start = ["bash", "-c", _START, "skyiac", own_mark(), pipe, str(terminal.rows), str(terminal.columns), *argv]
        on_terminal = ["setsid", "bash", "--norc", "-c", _ON_TERMINAL, os.ttyname(terminal.descriptor)]
        yield programs.start_detached([*on_terminal, *docker, *start], directory, env=docker_env)
    finally:
        remove(pipe)


def _write(descriptor: int, data: bytes) -> None:
    """Write, and leave the pipe open: it would drop its contents if nobody had it open."""
    with suppress(OSError):
        while data:
            data = data[os.write(descriptor, data) :]
