import pytest

from skyiac.engine.locks import StartedEngines
from skyiac.engine.stack import Stack
from skyiac.engine.workspace import Workspace


@pytest.fixture
def backend(tmp_path):
    (tmp_path / "backend").mkdir()
    return tmp_path / "backend"


@pytest.fixture
def stack(skyiac, backend, tmp_path):
    """A stack of the real engine, which is yet to be created."""
    return Stack(Workspace("skyiac", f"file://{backend}", "passphrase"), "train", StartedEngines(tmp_path / "engines"))
