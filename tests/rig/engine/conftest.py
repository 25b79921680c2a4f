import os
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from skyiac.engine.locks import StartedEngines
from skyiac.engine.stack import Stack
from skyiac.engine.workspace import Workspace
from tests.support.network import loopback_only

_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "skyiac-dev"
_ENVIRONMENT = dict(os.environ)
_GO = Path(__file__).parents[1] / "go"


def _built(name):
    return Path(subprocess.check_output([_GO / "build.sh", name], env=_ENVIRONMENT, text=True).strip())


@pytest.fixture(scope="session")
def engines():
    """The programs that `install` provides."""
    return {"oldest": _CACHE / "engine-oldest/bin/pulumi", "newest": _built("engine") / "pulumi"}


@pytest.fixture(scope="session")
def languages():
    """What `install` provides for other languages."""
    return SimpleNamespace(
        yaml_host=_built("yaml-host"),
        generator=_built("sdk-generator") / "sdk-generator",
        node=_CACHE / "typescript",
        go=lambda *arguments, cwd: subprocess.run([_GO / "go.sh", *arguments], cwd=cwd, env=_ENVIRONMENT, check=True),
    )


@pytest.fixture(scope="package", autouse=True)
def _offline(engines, languages):
    with loopback_only():
        yield


@pytest.fixture(params=["oldest", "newest"])
def engine(request, engines, monkeypatch):
    monkeypatch.setenv("SKYIAC_PULUMI", str(engines[request.param]))
    monkeypatch.setenv("PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION", "true")


@pytest.fixture
def backend(tmp_path):
    (tmp_path / "backend").mkdir()
    return tmp_path / "backend"


@pytest.fixture
def stack(engine, backend, tmp_path):
    """A stack that is yet to be created."""
    return Stack(Workspace("skyiac", f"file://{backend}", "passphrase"), "train", StartedEngines(tmp_path / "engines"))
