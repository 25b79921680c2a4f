import os

import pytest

from tests.rig.gcp.compute import PROJECT
from tests.rig.gcp.oracle import Oracle
from tests.rig.gcp.stand_in import running_stand_in


@pytest.fixture(scope="package")
def stand_in():
    with running_stand_in() as running:
        yield running


@pytest.fixture
def project(stand_in, monkeypatch):
    """An empty project, for which this machine is set up."""
    monkeypatch.setenv("PATH", f"{stand_in.directory}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("GOOGLE_OAUTH_ACCESS_TOKEN", "stand-in")
    monkeypatch.setenv("GOOGLE_PROJECT", PROJECT)
    yield stand_in.project
    stand_in.project.reset()


@pytest.fixture
def oracle(stand_in, project):
    project.boots = False
    return Oracle(stand_in.plugin)
