"""The transport to a node of an allocation, through the login node. The other end is `skyiac.runtime.slurm.entry`."""

from collections.abc import Mapping, Sequence
from typing import Any

from skyiac.client.connection import skip_to
from skyiac.errors import SkyiacError
from skyiac.remote.transport import Exit, Process, Transport, UnreachableError
from skyiac.runtime import wire
from skyiac.runtime.slurm.greeting import FAILED, GREETING, LOST
from skyiac.targets.slurm.api import login

_START_SECONDS = 70


class AllocationTransport(Transport):
    def __init__(self, address: Mapping[str, Any]) -> None:
        self._address = address
        self._site = address["site"]
        self._login = login.login_node(self._site["name"], self._site["python"])

    def spawn(self, argv: Sequence[str]) -> Process:
        process = self._login.connect().spawn(self._through_entry("piped", argv))
        try:
            self._await_start(process)
        except BaseException:
            process.close()
            raise
        return _Command(process)

    def attach(self, argv: Sequence[str], *, terminal: bool) -> int:
        command = self._through_entry("terminal" if terminal else "attached", argv)
        return self._login.connect().attach(command, terminal=terminal)

    def _through_entry(self, mode: str, argv: Sequence[str]) -> list[str]:
        python, directory, rank = self._login.python, self._address["directory"], self._address["rank"]
        return [python, "-I", "-S", f"{directory}/agent.pyz", "slurm-exec", directory, str(int(rank)), mode, *argv]

    def _await_start(self, process: Process) -> None:
        where = self._login.ip
        process.stream.settimeout(_START_SECONDS)
        try:
            if not skip_to(process.stream, GREETING):
                cause = process.wait().stderr.strip().rpartition("\n")[2]
                login.ask(self._login, "site:require", site=self._site)
                raise UnreachableError(f"the cluster's files on {where} cannot be used: {cause}")
            error = _receive_exactly(process).get("error")
        except TimeoutError:
            raise UnreachableError(f"{where} was silent for {_START_SECONDS} s") from None
        process.stream.settimeout(None)
        if error and error["code"] == "unreachable":
            raise UnreachableError(error["message"], error["hint"])
        if error:
            raise SkyiacError(error["code"], error["message"], error["hint"])


def _receive_exactly(process: Process) -> wire.Message:
    """Read one message, and nothing of the command's output after it."""
    buffer = bytearray()
    while (message := wire.take(buffer)) is None:
        if not (byte := process.stream.recv(1)):
            raise UnreachableError("the connection to the login node was closed")
        buffer += byte
    return message[0]


class _Command(Process):
    def __init__(self, process: Process) -> None:
        self.stream = process.stream
        self._process = process

    def wait(self) -> Exit:
        ended = self._process.wait()
        if ended.code == FAILED and ended.stderr.rstrip().endswith(LOST):
            raise UnreachableError("lost the connection to the node, whose allocation may have ended")
        return ended

    def close(self) -> None:
        self._process.close()


def connect(address: Mapping[str, Any]) -> Transport:
    return AllocationTransport(address)
