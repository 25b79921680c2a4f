"""A cluster that the first release left running, with its own agent, goes on under today's code."""

import subprocess
import sys

import pytest

from tests.support.cli import local_task
from tests.support.releases import unpack_release
from tests.support.waiting import eventually

HOLD = "echo started; until [ -e ~/released ]; do sleep 0.05; done"


@pytest.fixture
def earlier(skyiac, tmp_path):
    """Runs the release's own command line."""
    env = skyiac.environment | {"PYTHONPATH": unpack_release(tmp_path / "release")}
    return lambda *arguments: subprocess.run(
        [sys.executable, "-m", "skyiac", *arguments], cwd=skyiac.cwd, env=env, check=True, capture_output=True
    )


@pytest.mark.parametrize("command", ["exec", "up"])
@pytest.mark.full
def test_its_running_and_waiting_jobs_keep_their_files(skyiac, earlier, command):
    skyiac.write(".skyiac.yaml", {"local": {"cpus": 1}})
    for name in ("code/model", "code/removed", "conf"):
        skyiac.write(name, "old\n")
    task = local_task("c", num_nodes=2, workdir="code", file_mounts={"conf": "conf"}, setup="echo set up > made")
    earlier("up", skyiac.write("t.yaml", task | {"run": f"{HOLD}; cat model removed conf"}), "-y", "-d")
    earlier("exec", "c", "-d", "--cpus", "1", "--", "cat model removed conf made")
    eventually(lambda: "started" in skyiac("logs", "c", 1, "--no-follow", code=None).out)
    assert [(job["status"], job["code"]) for job in skyiac.jobs("c").values()] == [("RUNNING", None), ("PENDING", None)]
    assert [change for change in skyiac.changes("t.yaml") if change[1] != "Agent"] == []

    (skyiac.cwd / "code/removed").unlink()
    skyiac.write("code/model", "new\n")
    skyiac.write("t.yaml", task | {"run": "cat model conf made; ls"})
    if command == "exec":
        assert "new\nold\nset up\n" in skyiac("exec", "c", "t.yaml", "--cpus", "0", "--num-nodes", "1").out
    else:
        skyiac("up", "t.yaml", "-y", "-d")
    for node in skyiac.node_directories():
        (node / "home/released").touch()

    skyiac("wait", "c")
    assert skyiac("logs", "c", 1, "--rank", 1).out == "started\nold\nold\nold\n"
    assert skyiac("logs", "c", 2).out == "old\nold\nold\nset up\n"
    assert (
        skyiac("exec", "c", "--num-nodes", "2", "--", "echo $(ls) $(cat model)").out.count("conf made model new") == 2
    )
    skyiac("down", "c", "-y")


@pytest.mark.full
def test_its_supervisor_keeps_its_jobs_and_measures_once_they_have_ended(skyiac, earlier):
    skyiac.write(".skyiac.yaml", {"local": {"accelerators": {"H100": 1}}})
    earlier("up", skyiac.write("t.yaml", local_task("c", run=HOLD)), "-y", "-d")
    eventually(lambda: "started" in skyiac("logs", "c", 1, "--no-follow", code=None).out)
    assert "`skyiac up`" in skyiac("top", "c", code=1).err

    skyiac("up", "t.yaml", "-y", "-d")
    assert "Node 0: it measures nothing until" in skyiac("top", "c").out
    job = {"resources": {"accelerators": "H100"}, "job": {"min_gpu_utilization": {"percent": 5, "window": "1m"}}}
    assert "min_gpu_utilization is not applied" in skyiac("exec", "c", skyiac.write("j.yaml", job | {"run": ":"})).out

    (skyiac.node_directories()[0] / "home/released").touch()
    skyiac("wait", "c")
    eventually(lambda: skyiac.json("top", "c")["nodes"][0]["problem"] is None)
    skyiac("exec", "c", "--", "true")
    assert [job["usage"]["cpu_seconds"] is None for job in skyiac.jobs("c").values()] == [True, True, False]
    skyiac("down", "c", "-y")
