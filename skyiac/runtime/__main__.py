"""The zipapp's commands: `python agent.pyz COMMAND ARGUMENT...`."""

import os
import sys
from importlib import import_module

# Each is `MODULE:FUNCTION`, imported only when it runs. The function takes the arguments, and may return an exit code.
_COMMANDS = {
    "admin": "admin:main",
    "agent": "agent:main",
    "bridge": "foreground:bridge",
    "check-out": "files.checkout:main",
    "collect": "files.garbage:main",
    "files": "files.main:main",
    "halt": "halt:main",
    "install-tool": "tool_install:main",
    "notify": "notify:main",
    "pod-fusermount": "pod.fusermount:main",
    "pod-restore": "pod.downloads:restore",
    "pod-ssh": "pod.ssh_client:main",
    "pod-sshd": "pod.ssh_server:main",
    "pool-release": "pool:release_node",
    "print-queue": "export:print_lines",
    "relay": "relay:main",
    "sample": "usage.sampler:main",
    "serve": "foreground:serve",
    "service-front": "service.front:main",
    "service-gateway": "service.gateway:main",
    "shell": "shell:main",
    "slurm-exec": "slurm.entry:main",
    "slurm-login": "slurm.login_node:main",
    "slurm-node": "slurm.compute_node:main",
    "slurm-server": "slurm.server:main",
    "supervisor": "supervisor:main",
    "surround": "job_wrapper:main",
    "teardown": "teardown:main",
    "terminal": "terminal.main:main",
}


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1] not in _COMMANDS:
        sys.exit(f"usage: agent.pyz {{{','.join(_COMMANDS)}}} ARGUMENT...")
    if "XDG_SESSION_ID" in os.environ and "SSH_CONNECTION" in os.environ:
        import_module("skyiac.runtime.machine.logind").hold_session()
    module, function = _COMMANDS[sys.argv[1]].split(":")
    sys.exit(getattr(import_module(f"skyiac.runtime.{module}"), function)(*sys.argv[2:]))
