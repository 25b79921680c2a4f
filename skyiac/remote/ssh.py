"""The transport to a machine with an SSH server. All commands, of all skyiac processes, share one connection to it."""

import fcntl
import os
import re
import shlex
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from skyiac.errors import SkyiacError
from skyiac.remote.openssh import SshAddress, config_entry, for_any_shell, ssh_command
from skyiac.remote.transport import ChildProcess, Exit, Process, Transport, UnreachableError

_SSH_FAILED = 255
_IDLE_S = 60
_PROMPTED_IDLE_S = 8 * 3600
"""For a connection that cannot be opened again without its user."""
_LOGIN_S = 60
# Login scripts often print a greeting. The command's own output starts after this.
_START = b"--skyiac-starts--"
_PROMPT_LOCK = threading.Lock()
_BUSY = re.compile("kex_exchange_identification|Connection (reset|closed) by")


class SshTransport(Transport):
    def __init__(self, address: SshAddress) -> None:
        self.address = address

    def spawn(self, argv: Sequence[str]) -> Process:
        remote = for_any_shell(f"printf %s {_START.decode()}; exec {shlex.join(argv)}")
        for _ in range(2):  # The shared connection may date from before a reboot.
            process = _Session(self, self._connect(), [*ssh_command(self.address, "-T"), remote])
            if process.skip_greeting():
                return process
            with process:
                ended = ChildProcess.wait(process)
            if ended.code != _SSH_FAILED:
                hint = f"check that `ssh {self.address} true` works"
                raise UnreachableError(f"{self.address} does not run commands: {_last_line(ended.stderr)}", hint)
        raise self._explain(ended.stderr)

    def attach(self, argv: Sequence[str], *, terminal: bool) -> int:
        self._connect()
        command = ssh_command(self.address, "-tt" if terminal else "-T")
        return subprocess.call([*command, for_any_shell(f"exec {shlex.join(argv)}")], env=_environment())

    def ssh_config(self, alias: str) -> str:
        return config_entry(self.address, alias)

    def log_in(self) -> None:
        """Open the shared connection. If that takes a password or a second factor, ask whoever is at the terminal."""
        with _PROMPT_LOCK:
            try:
                self._connect()
            except UnreachableError as error:
                if error.code != "login-refused" or not (sys.stdin.isatty() and sys.stderr.isatty()):
                    raise
                self._connect(prompts=True)

    def await_boot(self, timeout: float) -> None:
        """Keep trying to connect for `timeout` seconds.

        A booting machine refuses connections, and then for a time the key.
        """
        deadline, pause = time.monotonic() + timeout, 0.25
        while True:
            try:
                self.run(["true"])
                return
            except UnreachableError as error:
                if error.code == "host-key-changed" or time.monotonic() + pause > deadline:
                    raise
            time.sleep(pause)
            pause = min(pause * 2, 5)

    def disconnect(self) -> None:
        """Let the shared connection end with its last command, and not a while later."""
        subprocess.run(ssh_command(self.address, "-O", "stop"), capture_output=True, check=False)

    def connection(self) -> tuple[int, int] | None:
        """Return an id of the current shared connection, or None if there is none."""
        path = self.address.control_socket
        with socket.socket(socket.AF_UNIX) as probe, suppress(OSError):
            probe.connect(str(path))
            status = path.stat()
            return status.st_ino, status.st_ctime_ns
        return None

    def _connect(self, *, prompts: bool = False) -> tuple[int, int] | None:
        if connection := self.connection():
            return connection
        if self.address.jump:
            SshTransport(self.address.jump)._connect()
        lock = self.address.control_socket.with_suffix(".lock")
        with open(lock, "w") as held:
            fcntl.flock(held, fcntl.LOCK_EX)
            try:
                if not self.connection():
                    self._start_master(prompts=prompts)
            finally:
                lock.unlink(missing_ok=True)
        return self.connection()

    def _start_master(self, *, prompts: bool) -> None:
        self.address.control_socket.unlink(missing_ok=True)
        options = ["-oBatchMode=no", f"-oControlPersist={_PROMPTED_IDLE_S}"] if prompts else []
        command = ssh_command(self.address, "-fN", "-oControlMaster=yes", *options, f"-oControlPersist={_IDLE_S}")
        for pause in (0.2, 1, None):
            # A file, not a pipe: the master and its proxy outlive this call, and would hold a pipe open.
            with tempfile.TemporaryFile("w+", errors="replace") as log:
                streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
                try:
                    # A question goes to this session's terminal. ssh leaves the session once it has logged in.
                    if not subprocess.call(
                        command, env=_environment(), start_new_session=not prompts, cwd="/", **streams
                    ):
                        return
                except FileNotFoundError:
                    raise SkyiacError("missing-tool", "`ssh` is not on PATH", "install the OpenSSH client") from None
                log.seek(0)
                stderr = log.read()
            if pause is None or not _BUSY.search(stderr):  # sshd drops some logins when many come at once.
                raise self._explain(stderr)
            time.sleep(pause)

    def _explain(self, stderr: str) -> UnreachableError:
        host = self.address
        if "IDENTIFICATION HAS CHANGED" in stderr or ("verification failed" in stderr and host.host_keys):
            offered = re.search(r"SHA256:[\w+/]+", stderr)
            return UnreachableError(
                f"the host key of {host.host} is not the one that it had before"
                f"{f' (it now offers {offered[0]})' if offered else ''}: "
                "the machine was reinstalled, or something else answers in its place",
                "ask its administrator; if the new key is right, add it to ~/.ssh/known_hosts",
                code="host-key-changed",
            )
        if "verification failed" in stderr:
            hint = f"run `ssh {host}` once, to check the key and accept it"
            return UnreachableError(f"the key of {host.host}, or of its jump host, is not known", hint)
        if "Permission denied" in stderr or "authentication failures" in stderr:
            hint = f"check `user` and `identity_file`, or `ssh-add` the key: `ssh {host}` must work with no question"
            if host.may_prompt:
                hint = "check its `User` and `IdentityFile`; if it asks a question, run `skyiac check` in a terminal"
            return UnreachableError(f"{host} refused the key: {_last_line(stderr)}", hint, code="login-refused")
        hint = f"check that the machine is on, and that `ssh {host}` works"
        return UnreachableError(f"cannot reach {host.host}: {_last_line(stderr)}", hint)


class _Session(ChildProcess):
    def __init__(self, transport: SshTransport, connection: tuple[int, int] | None, command: Sequence[str]) -> None:
        super().__init__(command, _environment())
        self._transport = transport
        self._connection = connection

    def skip_greeting(self) -> bool:
        """Discard what login scripts print, and return whether the command has started."""
        seen = b""
        self.stream.settimeout(_LOGIN_S)
        try:
            while seen != _START and (byte := self.stream.recv(1)):
                seen = (seen + byte)[-len(_START) :]
        except TimeoutError:
            self.close()
            host = self._transport.address
            hint = "its shell's start-up files must not wait for input, or start another shell"
            raise UnreachableError(f"logging in to {host} took more than {_LOGIN_S} s", hint) from None
        self.stream.settimeout(None)
        return seen == _START

    def wait(self) -> Exit:
        ended = super().wait()
        if ended.code == _SSH_FAILED and not self._is_still_connected():
            raise UnreachableError(f"lost the connection to {self._transport.address.host}")
        return ended

    def _is_still_connected(self) -> bool:
        """Return whether the connection survived. ssh exits with 255 when it fails, but so can a command."""
        check = ssh_command(self._transport.address, "-O", "check")
        answers = subprocess.run(check, capture_output=True, check=False).returncode == 0
        return answers and self._transport.connection() == self._connection


def _environment() -> dict[str, str]:
    """Return the environment for ssh. A `ProxyCommand` may need any variable, but not the state's passphrase."""
    return {name: value for name, value in os.environ.items() if not name.startswith("PULUMI_")}


def _last_line(stderr: str) -> str:
    lines = [line for line in stderr.strip().splitlines() if "UNKNOWN port" not in line]
    return lines[-1].removeprefix("ssh: ") if lines else "the connection was closed"


def connect(address: Mapping[str, Any]) -> Transport:
    return SshTransport(SshAddress.from_json(address))
