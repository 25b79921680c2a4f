"""The Python and the variables that a local node's jobs get."""

import os
import shutil
import sys
import sysconfig
import venv
from importlib.metadata import distribution
from pathlib import Path

from skyiac.provider.environment import INHERITED
from skyiac.runtime.guest import add_pip_commands


def base_python() -> str:
    """Return the interpreter behind skyiac's own virtual environment, which outlasts a reinstallation of skyiac."""
    return os.path.realpath(sys.executable)


def make_virtual_environment(directory: Path) -> None:
    """Create a virtual environment, with a copy of skyiac's own pip.

    `ensurepip` takes five seconds, and Debian's Python comes without it.
    """
    venv.EnvBuilder(symlinks=True).create(directory)
    packages = directory / "lib" / f"python{sysconfig.get_python_version()}" / "site-packages"
    pip = distribution("pip")
    for name in ("pip", f"pip-{pip.version}.dist-info"):
        try:
            shutil.copytree(str(pip.locate_file(name)), packages / name, dirs_exist_ok=True)
        except shutil.Error as error:  # It lists every file, as when the disk is full.
            shutil.rmtree(directory)  # The engine needs room to save the state.
            raise OSError(error.args[0][0][2]) from None
    add_pip_commands(str(directory))


def job_environment(virtual_environment: Path) -> dict[str, str]:
    # With skyiac's own environment on PATH, a tool that `setup` forgot to install would seem to be there.
    ours = {os.path.join(prefix, "bin") for prefix in (sys.prefix, os.environ.get("VIRTUAL_ENV", "")) if prefix}
    ours.discard(os.path.join(sys.base_prefix, "bin"))
    path = [entry for entry in os.get_exec_path() if os.path.isabs(entry) and entry not in ours]
    return {name: value for name, value in os.environ.items() if INHERITED.fullmatch(name)} | {
        "PATH": os.pathsep.join([str(virtual_environment / "bin"), *path]),
        "VIRTUAL_ENV": str(virtual_environment),
        "PIP_REQUIRE_VIRTUALENV": "true",  # Stops even a pip that is called by its full path.
    }
