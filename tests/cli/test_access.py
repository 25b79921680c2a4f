import pytest

from skyiac.cli.main import run
from tests.support.files import read_files, write_files
from tests.support.terminals import Window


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


@pytest.mark.full
def test_a_terminal_waits_its_turn_and_cp_collects_from_the_nodes_of_jobs(skyiac):
    skyiac.write(".skyiac.yaml", {"local": {"cpus": 1}})
    skyiac("up", skyiac.write("lab.yaml", {"num_nodes": 2, "resources": {"infra": "local"}}), "-y")
    script = "echo $X | tee $X.txt > last.txt; sleep 1000"
    skyiac("exec", "lab", "-d", "--cpus", 1, "--name", "fit", "--grid", "X=a,b", "--", script)
    ids = list(skyiac.jobs("lab"))[-2:]
    for job in ids:
        skyiac.await_status("lab", job, "RUNNING")

    assert "needs one on stdin" in skyiac("exec", "lab", "-it", code=2).err
    with Window.of(skyiac, "exec", "lab", "-it") as window:
        window.expect(r"PENDING: needs .*Ctrl-C cancels it")
        window.type("\x03")
        assert window.exit_code() == 130
    assert [job["status"] for job in skyiac.jobs("lab").values()][-3:] == ["RUNNING", "RUNNING", "CANCELLED"]

    assert "saved as all/last.txt.node-1" in skyiac("cp", "lab:*.txt", "all", "--name", "fit").err
    assert sorted(read_files(skyiac.cwd / "all")) == ["a.txt", "b.txt", "last.txt", "last.txt.node-1"]
    assert "1 of these jobs has not started" in skyiac("cp", "lab:last.txt", "b", "--job", f"{ids[1]}-99").err
    assert (skyiac.cwd / "b").read_text() == "b\n"
    assert "no job of cluster lab matches" in skyiac("cp", "lab:*", ".", "--name", "other", code=102).err


@pytest.mark.parametrize(
    "arguments",
    [
        ["cp", "a", "./b:c"],
        ["cp", "x:a", "y:b"],
        ["cp", "x:a", "x:b", "."],
        ["cp", "x:a", ".", "--job", "7-3"],
        ["ssh", "x", "-N"],
        ["ssh", "x", "-L", "web"],
    ],
)
def test_wrong_usage_is_refused_before_any_cluster_is_looked_up(arguments):
    assert run(arguments) == 2
