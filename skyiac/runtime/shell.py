"""`shell AGENT_DIR TERM [SCRIPT]` opens a shell, or runs a script, with what a job on this node would see."""

from __future__ import annotations

import os
import signal
import sys
from typing import NoReturn

from skyiac.runtime import processes, sessions
from skyiac.runtime.directory import AgentDirectory
from skyiac.runtime.launch import Launcher


def main(path: str, term: str, script: str | None = None) -> NoReturn:
    directory = AgentDirectory(path)
    if not directory.is_installed():
        sys.exit("the node has no agent: `skyiac up` installs it")
    settings = directory.read_settings()
    launcher = Launcher(directory, settings)
    devices = ",".join(name for _, name in settings.members[settings.rank].devices)
    own = {"TERM": term, "CUDA_VISIBLE_DEVICES": devices, "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
    argv, env = launcher.prepare("shell", ["bash"] if script is None else script, own, launcher.workdir)
    if launcher.needs_wrapper:
        env["_SKYIAC_ATTACHED"] = "1"
    os.makedirs(launcher.workdir, exist_ok=True)
    os.chdir(launcher.workdir)
    processes.Marks(path).apply(processes.DAEMON)  # So that `down` ends what the shell leaves behind.
    sessions.begin(directory)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execve(argv[0], argv, env)
