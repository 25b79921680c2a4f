"""`terminal run AGENT_DIR JOB ARGV...` runs a job on a terminal, and `terminal attach AGENT_DIR JOB` reaches that."""

from __future__ import annotations

import fcntl
import os
import signal
import socket
import termios
import threading
import time
from contextlib import suppress
from typing import NoReturn, Sequence

from skyiac.runtime import wire
from skyiac.runtime.directory import AgentDirectory

_ATTACH_SECONDS = 1


def main(action: str, path: str, job: str, *argv: str) -> None:
    if action == "attach":
        _attach(AgentDirectory(path).socket(f"terminal-{job}"))
    else:
        _run(AgentDirectory(path), job, argv)


def _run(directory: AgentDirectory, job: str, argv: Sequence[str]) -> NoReturn:
    """Become the job, which is thus stopped and reaped like any other, while another process holds its terminal."""
    from skyiac.runtime.terminal.holder import open_terminal

    if os.getsid(0) != os.getpid():
        os.setsid()
    terminal = open_terminal(directory, job)
    fcntl.ioctl(terminal.descriptor, termios.TIOCSCTTY, 0)
    for number in (0, 1, 2):
        os.dup2(terminal.descriptor, number)
    # Whatever started the agent, as `nohup` or `&` did, may have left these ignored.
    for name in ("HUP", "INT", "QUIT", "PIPE", "XFSZ", "TSTP", "TTIN", "TTOU"):
        signal.signal(getattr(signal, f"SIG{name}"), signal.SIG_DFL)
    os.execve(argv[0], list(argv), {**os.environ, **terminal.variables})


def _attach(path: str) -> None:
    """Join stdin and stdout to the terminal's socket. If there is none yet, say nothing, and the client tries again."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # It ends with its input, and not with a `pkill python`.
    if (holder := _dial(path)) is None:
        return

    def forward_input() -> None:
        with suppress(OSError):
            while data := os.read(0, 1 << 16):
                with suppress(OSError):  # The job has ended, and its last output is still to be passed on.
                    holder.sendall(data)
        os._exit(0)

    threading.Thread(target=forward_input, daemon=True).start()
    data = wire.BRIDGE_READY
    with suppress(OSError):
        while data:
            data = data[os.write(1, data) :] or holder.recv(1 << 16)


def _dial(path: str) -> socket.socket | None:
    deadline = time.monotonic() + _ATTACH_SECONDS
    while time.monotonic() < deadline:
        with suppress(FileNotFoundError, ConnectionRefusedError):
            return wire.dial(path)
        time.sleep(0.02)
    return None
