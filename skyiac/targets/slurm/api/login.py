"""A cluster's login node: over SSH, or this machine itself. The other end of `ask` is `skyiac.runtime.slurm`."""

import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from skyiac.errors import SkyiacError
from skyiac.remote.node import Node
from skyiac.remote.ssh import SshTransport
from skyiac.remote.transport import ChildProcess, Process, Transport, UnreachableError
from skyiac.targets.slurm.api import config_file
from skyiac.targets.spec import StateChecks, StoredStack

ALLOCATION, DIRECTORY = "skyiac:slurm:Allocation", "skyiac:slurm:Directory"

_OF_A_LOGIN = ("HOME", "LANG", "LD_LIBRARY_PATH", "LOGNAME", "PATH", "SLURM_CONF", "SLURM_CONF_SERVER", "TERM", "USER")


class ThisMachine(Transport):
    """Its commands get only the variables that a login would have. The caller's can hold secrets."""

    def spawn(self, argv: Sequence[str]) -> Process:
        return ChildProcess(argv, self._environment())

    def attach(self, argv: Sequence[str], *, terminal: bool) -> int:
        return subprocess.call(argv, env=self._environment())

    def _environment(self) -> dict[str, str]:
        return {name: os.environ[name] for name in _OF_A_LOGIN if name in os.environ}


def is_login_node() -> bool:
    return shutil.which("sbatch") is not None


def connect(address: Mapping[str, Any]) -> Transport:
    """Return the way to a cluster from this machine. It is not stored, so the same stack works from anywhere."""
    if remote := config_file.addresses().get(address["site"]):
        return SshTransport(remote)
    if is_login_node():
        return ThisMachine()
    raise UnreachableError(f"{config_file.NAME} has no `Host {address['site']}`", "add one for its login node")


def log_in(site: str) -> None:
    """Open the shared connection, and let ssh ask for a password or a second factor if someone is at the terminal."""
    if isinstance(transport := connect({"site": site}), SshTransport):
        transport.log_in()


def login_node(site: str, python: str, directory: str = "/") -> Node:
    return Node("slurm-login", {"site": site}, f"slurm/{site}", python, directory, directory)


def ask(node: Node, function: str, /, **arguments: object) -> Any:
    from skyiac.client.install import call

    try:
        return call(node, f"slurm.{function}", **arguments)
    except UnreachableError:
        raise
    except SkyiacError as error:
        raise SkyiacError(error.code, error.message.removeprefix("node "), error.hint) from None


class _Checks(StateChecks):
    def require_usable(self, cluster: StoredStack, name: str) -> None:
        """Log in now, since what follows has no terminal, or no time to wait for an answer."""
        if (inputs := cluster.inputs_of(ALLOCATION)) and sys.stdin.isatty():
            _try_to_log_in(inputs["site"]["name"])


@cache
def _try_to_log_in(site: str) -> None:
    with suppress(SkyiacError):  # The first command there reports it.
        log_in(site)


STATE_CHECKS = _Checks()
