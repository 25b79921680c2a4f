"""The guard, for edits that delete and replace nothing. `test_guard_keys.py` has the cases that need no cluster."""

import subprocess

import pytest

from skyiac import preview
from skyiac.targets.local.resources import LocalResources
from tests.support.cli import local_task, local_volume

FOREVER = "tail -f /dev/null"


def losses(skyiac, *arguments):
    changes = skyiac.json("preview", *arguments)["changes"]
    return {change["name"]: " ".join(change["reasons"]) for change in changes if change["loses_data"]}


def refusal(skyiac, *arguments):
    error = skyiac.json("up", *arguments, "-y", code=1)["error"]
    assert error["code"] == "would-lose-data"
    return error["message"]


@pytest.mark.full
def test_autodown_needs_the_name_of_a_cluster_that_has_run_a_job_since_the_preview(skyiac):
    skyiac.write("infra/t.yaml", local_task("c"))
    skyiac("up", "infra", "-y")
    skyiac.write("infra/t.yaml", local_task("c", resources={"autostop": {"idle_minutes": 60, "down": True}}))
    assert losses(skyiac, "infra", "--save-plan", "plan.json") == {}
    skyiac("exec", "c", "--", "touch result")

    assert "which autodown removes" in refusal(skyiac, "--plan", "plan.json")
    assert "which autodown removes" in refusal(skyiac, "infra")
    assert "which autodown removes" in refusal(skyiac, skyiac.write("infra/t.yaml", local_task("c")), "--down")
    assert skyiac.clusters()["c"]["autostop"] is None

    assert "loses whatever jobs have left" in skyiac("autostop", "c", "-i", "60", "--down", "-y").err
    assert skyiac.clusters()["c"]["autostop"]["down"]


@pytest.mark.full
def test_a_running_job_is_ended_only_by_an_edit_that_was_agreed_to(skyiac):
    task = local_task("c", run=FOREVER, volumes={"~/data": "data"})
    skyiac.write("infra/v.yaml", local_volume("data"))
    skyiac.write("infra/t.yaml", task)
    skyiac("up", "infra", "-y")
    skyiac.await_status("c", 1, "RUNNING")

    limit = {"autostop": {"idle_minutes": 60, "wait_for": "none"}}
    skyiac.write("infra/t.yaml", local_task("c", run=FOREVER, resources=limit))
    message = refusal(skyiac, "infra")
    assert ("the time limit stops" in message, "mount is taken away" in message) == (True, True)

    replacing = task | {"job": {"on_change": "replace"}}
    skyiac.write("infra/t.yaml", replacing | {"run": f"{FOREVER} # second"})
    assert "job.on_change: queue → replace" in losses(skyiac, "infra")["c-job"]
    assert losses(skyiac, "infra", "--replace-job") == {}
    assert "the running job, which is cancelled" in refusal(skyiac, "infra")
    assert [job["status"] for job in skyiac.jobs("c").values()] == ["RUNNING"]

    skyiac("up", "infra", "-y", "--allow-loss", "c")
    skyiac.await_status("c", 2, "RUNNING")
    skyiac.write("infra/t.yaml", replacing | {"run": "true", "volumes": {}})
    assert "job 2 is still running, and will be cancelled" in skyiac("up", "infra/t.yaml", "-y").err


@pytest.mark.full
def test_a_file_mount_does_not_overwrite_what_jobs_left_on_a_volume(skyiac):
    task = local_task("c", volumes={"~/data": "data"}, run="echo trained > ~/data/model; echo own > notes")
    skyiac("up", skyiac.write("v.yaml", local_volume("data")), "-y")
    skyiac("up", skyiac.write("t.yaml", task | {"file_mounts": {"~/data/config": skyiac.write("config", "1")}}), "-y")
    data = skyiac.home / "volumes/data/data"
    skyiac.write("config", "2")
    mounts = {"~/data/config": "config", "~/data/model": "config", "notes": "http://127.0.0.1:1/notes"}
    skyiac.write("t.yaml", task | {"run": "true", "file_mounts": mounts})

    found = losses(skyiac, "t.yaml")
    assert found.keys() == {"data", "c-job"}
    assert found["data"].endswith("file_mounts.~/data/model would overwrite ~/data/model")
    assert "to update data loses the files that are overwritten" in refusal(skyiac, "t.yaml")
    assert [(data / name).read_text() for name in ("model", "config")] == ["trained\n", "1"]

    del mounts["notes"]
    skyiac("up", skyiac.write("t.yaml", task | {"run": "true", "file_mounts": mounts}), "-y", "--allow-loss", "data")
    assert (data / "model").read_text() == "2"

    (data / "model").write_text("3")
    skyiac.write("config", "edited")
    assert losses(skyiac, "t.yaml", "-c", "next")["data"].count("would overwrite") == 1


def test_a_new_cluster_is_refused_only_for_files_that_differ_from_a_volumes(skyiac):
    for path, content in {"held/a/x": "same", "held/b/x": "theirs", "code/a/x": "same", "code/a/new": ""}.items():
        skyiac.write(path, content)
    skyiac.write("code/b/x", "ours")
    for command in (["init"], ["add", "."], ["-c", "user.name=a", "-c", "user.email=a@example.com", "commit", "-m."]):
        subprocess.run(["git", "-C", skyiac.cwd / "code", *command], check=True, capture_output=True)
    skyiac.write("infra/v.yaml", local_volume("held", config={"host_path": str(skyiac.cwd / "held")}))
    volumes = {f"~/sky_workdir/{name}": {"name": "held", "sub_path": name} for name in "ab"}
    remote = {f"~/sky_workdir/{path}": "http://127.0.0.1:1/file" for path in ("a/x", "a/free")}
    skyiac.write("infra/t.yaml", local_task("upload", workdir="code", volumes=volumes, file_mounts=remote))
    skyiac.write("infra/u.yaml", local_task("clone", workdir={"url": "https://example.invalid/code"}, volumes=volumes))
    to_here = {"COUNT": "1", "KEY_0": f"url.{skyiac.cwd}/.insteadOf", "VALUE_0": "https://example.invalid/"}

    changes = skyiac.json("preview", "infra", env={f"GIT_CONFIG_{key}": to_here[key] for key in to_here})["changes"]

    overwritten = {
        change["stack"]: [reason.rpartition(" would overwrite ")[2] for reason in change["reasons"]]
        for change in changes
        if change["loses_data"]
    }
    assert overwritten == {"upload": ["~/sky_workdir/b/x", "~/sky_workdir/a/x"], "clone": ["~/sky_workdir/b/x"]}


@pytest.mark.full
def test_a_volume_that_only_clusters_can_read_is_checked_through_one_or_else_presumed_full(skyiac, monkeypatch):
    def reasons():
        return [change.reasons[0] for change in preview("t.yaml", directory=skyiac.cwd).changes if change.loss]

    monkeypatch.setattr(LocalResources, "locate_volume", lambda *_: None)  # As for a cloud's disk.
    skyiac("up", skyiac.write("v.yaml", local_volume("data")), "-y")
    mounts = {"~/in/model": skyiac.write("model", "old"), "~/in/free": "model"}
    skyiac.write("t.yaml", local_task("c", volumes={"~/in": {"name": "data", "sub_path": "a"}}, file_mounts=mounts))
    assert reasons() == []

    run = "mkdir ~/out/a; echo trained > ~/out/a/model"
    skyiac("up", skyiac.write("w.yaml", local_task("writer", volumes={"~/out": "data"}, run=run)), "-y")
    assert [reason.endswith("would overwrite ~/in/model") for reason in reasons()] == [True]

    skyiac("down", "writer", "-y")
    assert ["cannot be checked" in reason for reason in reasons()] == [True]


def test_a_saved_plan_is_refused_for_a_file_that_the_volume_got_since(skyiac):
    skyiac("up", skyiac.write("v.yaml", local_volume("data")), "-y")
    mounts = {"~/data/model": skyiac.write("model", "old")}
    skyiac.write("t.yaml", local_task("c", volumes={"~/data": "data"}, file_mounts=mounts))
    assert losses(skyiac, "t.yaml", "--save-plan", "plan.json") == {}
    (skyiac.home / "volumes/data/data/model").write_text("trained")

    assert "overwritten" in refusal(skyiac, "--plan", "plan.json")
    assert skyiac.clusters() == {}
