"""How the engine finds skyiac's own plugin: in this process where that is safe, and otherwise in one of its own."""

import hashlib
import os
import shlex
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from skyiac.errors import SkyiacError
from skyiac.home import skyiac_home, write_private

_ATTACH = "PULUMI_DEBUG_PROVIDERS"
_PROGRAM = (sys.executable, "-m", "skyiac.provider.main")


@contextmanager
def served_here(caller_directory: Path, env: Mapping[str, str]) -> Iterator[dict[str, str]]:
    """Gives `env`, with what makes the engine call this process."""
    from skyiac.provider.server import listening
    from skyiac.provider.servicer import Servicer

    with listening(Servicer(caller_directory)) as port:
        yield _attached(env, port)


class EarlyPlugin:
    """A plugin's process that loads its code while the engine previews, and then serves one `up`.

    It lives for as long as anyone holds `lifeline`. The engine inherits that, so the plugin outlives a killed skyiac.
    """

    def __init__(self, preload: str, env: Mapping[str, str], lock: int) -> None:
        far_end, self.lifeline = os.pipe()
        self._process = subprocess.Popen(
            [*_PROGRAM, "--early", preload],
            cwd="/",  # Python would import from the user's directory.
            env=env,
            stdin=far_end,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            pass_fds=[lock],
            start_new_session=True,
        )
        os.close(far_end)
        assert self._process.stdout
        self._announcement = self._process.stdout
        self.is_spent = False

    @contextmanager
    def serving(self, env: Mapping[str, str]) -> Iterator[dict[str, str]]:
        """Gives `env`, with what makes the engine call it. If it has died, the engine starts another."""
        try:
            port = self._announcement.readline()
            yield _attached(env, int(port)) if port.strip().isdigit() and self._is_running() else dict(env)
        finally:
            self.close()

    def close(self) -> None:
        """Ends it with its children, as the engine ends a plugin of its own."""
        if not self.is_spent:
            self.is_spent = True
            if self._is_running():
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(self._process.pid, signal.SIGKILL)
            os.close(self.lifeline)
            self._process.wait()
            self._announcement.close()

    def _is_running(self) -> bool:
        return self._process.poll() is None


def _attached(env: Mapping[str, str], port: int) -> dict[str, str]:
    return {**env, _ATTACH: ",".join(filter(None, [f"skyiac:{port}", env.get(_ATTACH)]))}


def launcher_directory() -> Path:
    """Holds a launcher for this very installation, whatever else is on PATH."""
    script = os.fsencode(f'#!/bin/sh\nexec {shlex.join(_PROGRAM)} "$@"\n')
    launcher = skyiac_home() / "plugins" / hashlib.sha256(script).hexdigest()[:16] / "pulumi-resource-skyiac"
    if not os.access(launcher, os.X_OK) or launcher.read_bytes() != script:
        write_private(launcher, script, mode=0o700)
    if not os.access(launcher, os.X_OK):
        hint = "set SKYIAC_HOME to a directory on a filesystem that is not mounted noexec"
        raise SkyiacError("home-not-executable", f"programs cannot be run from {skyiac_home()}", hint)
    return launcher.parent
