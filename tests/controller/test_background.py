"""The controller that starts by itself, on local nodes."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from skyiac.client import user_service
from skyiac.version import VERSION
from tests.support.agents import Gate
from tests.support.cli import files_holding, local_task
from tests.support.controller import await_idle_exit, await_log, controller_log, holder_of, with_controller
from tests.support.lifetime import lines_of, lose, nodes_of
from tests.support.pages import ROOT
from tests.support.waiting import eventually

STARTED = "started a controller in the background"


def test_an_autodown_that_nobody_follows_leaves_a_log_and_no_disk(skyiac, tmp_path):
    user, gate = with_controller(skyiac), Gate(tmp_path / "gate")
    user.write("t.yaml", local_task("train", run=f"{gate.wait}; echo trained"))

    said = user("up", "t.yaml", "-y", "-d", "--down").err
    assert f"{STARTED}, to save the logs of train and delete its disks" in said
    await_log(user, "Watching every cluster")
    assert "Controller: in the background (" in user("status").out
    gate.open()
    await_idle_exit(user)

    assert (nodes_of(user, "train"), user("logs", "train", "1").out) == ([], "trained\n")
    assert "Nothing needs one." in user("controller", "status").out
    assert user("controller", "logs", "--tail", "1").out.endswith(" Ending, since nothing needs a controller\n")


@pytest.mark.full
def test_a_pipeline_of_three_stages_runs_to_its_end_with_no_command_and_no_checkout(skyiac, tmp_path):
    user, runs = with_controller(skyiac), tmp_path / "runs"
    stages = [
        local_task(name, resources={"accelerators": gpu}, run=f"echo {name} | tee -a {runs}")
        for name, gpu in (("prepare", "L4"), ("fit", "H100"), ("report", "L4"))
    ]
    user.write(".skyiac.yaml", {"local": {"accelerators": {"L4": 1, "H100": 1}}})
    user.write("flow.yaml", yaml.safe_dump_all([{"name": "flow"}, *stages]))

    assert f"{STARTED}, to start the next stage of flow" in user("up", "flow.yaml", "-y", "-d").err
    (user.cwd / "flow.yaml").unlink()
    await_idle_exit(user)

    assert (lines_of(runs), nodes_of(user, "flow")) == (["prepare", "fit", "report"], [])
    assert [job["status"] for job in user.json("jobs")] == ["SUCCEEDED"] * 3


@pytest.mark.full
def test_it_is_missed_when_killed_gives_way_to_watch_and_comes_back_after_a_reboot(skyiac, tmp_path):
    user, runs = with_controller(skyiac), tmp_path / "runs"
    user.write("t.yaml", local_task("train", resources={"autostop": 60}, run=f"echo >>{runs}; sleep 600"))
    user("up", "t.yaml", "-y", "-d", env={"AWS_SECRET_ACCESS_KEY": "s3cret-key"})
    assert STARTED not in user("exec", "train", "--", "true").err

    os.kill(eventually(lambda: holder_of(user))["pid"], signal.SIGKILL)
    eventually(lambda: "no controller runs, and one is needed to record the autostop" in user("status").err)
    assert STARTED in user("exec", "train", "--", "true").err
    first = eventually(lambda: holder_of(user))

    watch = user.start("watch")
    eventually(lambda: (holder_of(user) or {}).get("pid") == watch.pid)
    watch.send_signal(signal.SIGINT)
    watch.communicate()
    eventually(lambda: holder_of(user) == first)
    assert "Stopped the controller." in user("controller", "stop").err
    assert holder_of(user) is None

    # As a service manager starts it: with none of the shell's variables.
    (directory,) = user.home.glob("backends/*/controller")
    assert files_holding("s3cret-key", directory) == []
    lose(*nodes_of(user, "train"))
    bare = {"HOME": os.environ["HOME"], "PATH": os.defpath}
    restarted = subprocess.Popen([sys.executable, "-m", "skyiac.controller.daemon", directory], env=bare, cwd="/")
    eventually(lambda: len(lines_of(runs)) == 2, 180)
    user("down", "train", "-y")
    assert restarted.wait() == 0, controller_log(user)


@pytest.mark.full
def test_it_is_replaced_for_more_credentials_and_after_its_files_were_deleted(skyiac):
    user = with_controller(skyiac)
    user("up", user.write("t.yaml", local_task("train", resources={"autostop": 60})), "-y", "-d")
    first = eventually(lambda: holder_of(user))

    assert STARTED in user("up", "t.yaml", "-y", "-d", env={"RUNPOD_API_KEY": "new"}).err
    second = eventually(lambda: (holder := holder_of(user)) != first and holder)
    assert STARTED not in user("up", "t.yaml", "-y", "-d").err
    assert "is 'soon'" in user("controller", "start", env={"SKYIAC_CONTROLLER_INTERVAL": "soon"}, code=1).err
    assert holder_of(user) == second

    (directory,) = user.home.glob("backends/*/controller")
    shutil.rmtree(directory)
    eventually(lambda: holder_of(user) not in (None, second))
    assert "Stopped the controller." in user("controller", "stop").err
    assert holder_of(user) is None
    user("down", "train", "-y")


@pytest.mark.full
def test_an_older_one_restarts_when_it_is_upgraded_and_gives_way_to_a_newer(skyiac, tmp_path):
    def install(version, at):
        (package / "version.py").write_text(f'VERSION = "{version}"\n')
        os.utime(package / "version.py", (at, at))

    def runs(version):
        return eventually(lambda: (holder := holder_of(user)) and holder["version"] == version, timeout=120)

    user, package = with_controller(skyiac), shutil.copytree(ROOT / "skyiac", tmp_path / "old/skyiac")
    skyiac("up", user.write("t.yaml", local_task("train", resources={"autostop": 60}, run="true")), "-y")
    install("0.0.1", at=1000)
    user("controller", "start", env={"PYTHONPATH": str(package.parent)})
    runs("0.0.1")

    install("0.0.2", at=2000)
    runs("0.0.2")

    assert STARTED in user("up", "t.yaml", "-y", "-d").err
    runs(VERSION)
    user("controller", "stop")
    assert STARTED in user("retry", "train", 1, "-d").err
    user("down", "train", "-y")
    user("controller", "stop")


def test_the_unit_passes_any_path_as_it_is_and_is_removed_whole(tmp_path):
    argv = ["/bin/true", f'{tmp_path}/50% "of" $HOME\nExecStart=/bin/false']
    user_service.enable_in_systemd(name := user_service.name_for("controller", tmp_path), "skyiac controller", argv)

    units = list(Path.home().rglob("*.service"))
    (command,) = (line for line in units[0].read_text().splitlines() if line.startswith("ExecStart="))
    assert shlex.split(command.removeprefix("ExecStart="))[1].endswith(
        r"/50%% \x22of\x22 $$HOME\x0aExecStart=/bin/false"
    )
    assert sorted(path.parent.name for path in units) == ["default.target.wants", "user"]
    user_service.disable(name)
    assert not any(map(os.path.lexists, units))
