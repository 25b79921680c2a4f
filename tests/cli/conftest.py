import pytest

from skyiac.cli.main import run
from skyiac.deploy.clusters import connection as clusters
from tests.support.agents import running_cluster
from tests.support.cli import Result


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    """A real agent, found by any name without the engine."""
    monkeypatch.chdir(tmp_path)
    with running_cluster(tmp_path, gpus=4) as cluster:
        monkeypatch.setattr(clusters, "find", lambda name, *_: clusters.Connection(name, tuple(cluster.nodes), ({},)))
        yield cluster


@pytest.fixture
def command(cluster, capfd):
    def command(name, *arguments, code=0):
        result = Result(run([name, "test", *map(str, arguments)]), *capfd.readouterr())
        assert result.code == code, result
        return result

    return command
