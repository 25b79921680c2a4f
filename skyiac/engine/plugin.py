"""How the engine finds skyiac's own plugin: in this process where that is safe, and otherwise in one of its own."""

import hashlib
import os
import shlex
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from skyiac.errors import SkyiacError
from skyiac.home import skyiac_home, write_private

_ATTACH = "PULUMI_DEBUG_PROVIDERS"
_PROGRAM = (sys.executable, "-m", "skyiac.provider.main")


@contextmanager
def serve_plugin(caller_directory: Path, env: Mapping[str, str]) -> Iterator[dict[str, str]]:
    """Serves the plugin from this process, and yields `env` with the variable that makes the engine call it."""
    from skyiac.provider.server import listening
    from skyiac.provider.servicer import Servicer

    with listening(Servicer(caller_directory)) as port:
        yield {**env, _ATTACH: ",".join(filter(None, [f"skyiac:{port}", env.get(_ATTACH)]))}


def launcher_directory() -> Path:
    """Returns a directory with a launcher for this installation's plugin, whatever else is on PATH."""
    script = os.fsencode(f'#!/bin/sh\nexec {shlex.join(_PROGRAM)} "$@"\n')
    launcher = skyiac_home() / "plugins" / hashlib.sha256(script).hexdigest()[:16] / "pulumi-resource-skyiac"
    if not os.access(launcher, os.X_OK) or launcher.read_bytes() != script:
        write_private(launcher, script, mode=0o700)
    if not os.access(launcher, os.X_OK):
        hint = "set SKYIAC_HOME to a directory on a filesystem that is not mounted noexec"
        raise SkyiacError("home-not-executable", f"programs cannot be run from {skyiac_home()}", hint)
    return launcher.parent
