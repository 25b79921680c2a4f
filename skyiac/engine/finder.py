"""Finds a Pulumi engine, and installs one if the machine has none."""

import fcntl
import logging
import os
import shutil
import subprocess
import urllib.request
from collections.abc import Callable
from pathlib import Path

from skyiac.errors import SkyiacError
from skyiac.home import private_directory, skyiac_home

_log = logging.getLogger(__name__)
_HOW_TO_INSTALL = (
    "install Pulumi (https://www.pulumi.com/docs/install/), and put it on PATH or name it in SKYIAC_PULUMI"
)
_OFFICIAL_INSTALLER = "https://get.pulumi.com/install.sh"
_TIMEOUT_SECONDS = 5


def find_engine() -> Path:
    """Returns `SKYIAC_PULUMI`, else `pulumi` on PATH, else skyiac's own copy, which it installs on first use."""
    if named := os.environ.get("SKYIAC_PULUMI"):
        if not (found := shutil.which(os.path.expanduser(named))):
            raise SkyiacError("no-engine", f"SKYIAC_PULUMI is {named}, which is no program", _HOW_TO_INSTALL)
        return Path(found).absolute()
    if found := shutil.which("pulumi"):
        return Path(found).absolute()
    cache = private_directory(skyiac_home() / "engine")
    with open(cache / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (cache / "bin").is_dir():
            _install(cache)
    return cache / "bin" / "pulumi"


def _install(cache: Path) -> None:
    sources: dict[str, Callable[[Path], None]] = {"conda-forge": _from_conda_forge, "Pulumi": _from_pulumi}
    if not shutil.which("micromamba"):
        del sources["conda-forge"]
    failures = []
    scratch = cache / "partial"
    for name, fetch in sources.items():
        _log.info("Installing the Pulumi engine from %s (once)", name)
        shutil.rmtree(scratch, ignore_errors=True)
        try:
            fetch(scratch)
            (scratch / "bin").rename(cache / "bin")
            return
        except subprocess.CalledProcessError as error:
            output = (error.stderr or error.output or b"failed").decode(errors="replace").strip().splitlines()
            failures.append(f"{name}: {output[-1]}")
        except OSError as error:
            failures.append(f"{name}: {error}")
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    raise SkyiacError(
        "no-engine", f"no Pulumi engine was found, and none could be installed ({'; '.join(failures)})", _HOW_TO_INSTALL
    )


def _from_conda_forge(root: Path) -> None:
    """Installs the engine's static programs, without the Python that their packages depend on."""
    limits = {"MAMBA_REMOTE_CONNECT_TIMEOUT_SECS": str(_TIMEOUT_SECONDS), "MAMBA_REMOTE_MAX_RETRIES": "0"}
    create = ["micromamba", "create", "--yes", "--quiet", "--no-deps", "--override-channels", "--channel=conda-forge"]
    # A root prefix of its own keeps the packages out of the user's cache.
    places = ["--root-prefix", str(root / "mamba"), "--prefix", str(root / "env")]
    subprocess.run(
        [*create, *places, "pulumi-core", "pulumi-sdk-python"],
        env=os.environ | limits,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=True,
    )
    (root / "env" / "bin").rename(root / "bin")


def _from_pulumi(root: Path) -> None:
    from pulumi.automation import PulumiCommand

    # The SDK's own download has no time-out.
    urllib.request.urlopen(_OFFICIAL_INSTALLER, timeout=_TIMEOUT_SECONDS).close()
    PulumiCommand.install(root=str(root))
