import pytest

from skyiac.cli.main import run
from tests.support.files import read_files, write_files


@pytest.mark.full
def test_cp_and_ssh_see_a_local_node_as_its_jobs_do(skyiac, tmp_path):
    write_files(skyiac.cwd, {"in/a b": "text"})
    skyiac("up", skyiac.write("box.yaml", "resources: {infra: local}"), "-y")

    skyiac("cp", "in", "box:")
    assert skyiac("ssh", "box", "--", "cp", "in/a b", "../$(x)").text == ""
    assert skyiac("ssh", "box", "--", "cat ~/*x*; exit 7", code=7).out == "text"
    skyiac("cp", "box:~/$(x)", "out/")

    assert read_files(skyiac.cwd / "out") == {"$(x)": "text"}
    assert "not part of the local node" in skyiac("cp", "in", f"box:{tmp_path}/real", code=1).err
    assert not (tmp_path / "real").exists()
    assert "has no node 1" in skyiac("ssh", "box", "--rank", 1, code=1).err
    assert "runs no SSH server" in skyiac("ssh", "box", "--print-config", code=1).err


@pytest.mark.parametrize(
    "arguments", [["cp", "a", "./b:c"], ["cp", "x:a", "y:b"], ["ssh", "x", "-N"], ["ssh", "x", "-L", "web"]]
)
def test_wrong_usage_is_refused_before_any_cluster_is_looked_up(arguments):
    assert run(arguments) == 2
