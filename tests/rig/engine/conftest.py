import os
import subprocess
from pathlib import Path

import pytest

from skyiac.engine.locks import StartedEngines
from skyiac.engine.stack import Stack
from skyiac.engine.workspace import Workspace
from tests.support.network import loopback_only

_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "skyiac-dev"
_ENVIRONMENT = dict(os.environ)


@pytest.fixture(scope="session")
def engines():
    """The programs that `install` provides."""
    built = subprocess.check_output([Path(__file__).parents[1] / "go/build.sh", "engine"], env=_ENVIRONMENT, text=True)
    return {"oldest": _CACHE / "engine-oldest/bin/pulumi", "newest": Path(built.strip()) / "pulumi"}


@pytest.fixture(scope="package", autouse=True)
def _offline(engines):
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
