"""Each job runs the files that it was submitted with."""

import shlex
import sys
from pathlib import Path

import pytest

from skyiac.client import client as client_module
from skyiac.client import sent as sent_files
from skyiac.client import versions
from skyiac.client.copies import download
from skyiac.client.jobs import JobSpec
from skyiac.filetree.tree import FileTree
from tests.support.files import read_files, write_files
from tests.support.waiting import eventually

IMPORT = f"{shlex.quote(sys.executable)} -c 'import model; print(model.NAME)'"


def model(name):
    return {"model.py": f"NAME = {name!r}"}


def running(cluster, before="true", after="true", **spec):
    """A job that has started, and the gate at which it waits."""
    gate = cluster.gate()
    job_id = cluster.submit(f"{before}; echo started; {gate.wait}; {after}", **spec)
    cluster.until_printed(job_id, "started", times=spec.get("num_nodes", 1))
    return job_id, gate


def finish(cluster, job_id, gate):
    gate.open()
    assert cluster.ended(job_id).status == "SUCCEEDED", cluster.log(job_id)
    return cluster.log(job_id).removeprefix("started\n")


def test_waiting_jobs_each_run_their_own_in_the_workdir_and_never_stale_bytecode(start):
    cluster = start()
    blocker = running(cluster, cpus=2)
    jobs = [cluster.send(model(name)) and cluster.submit(f'{IMPORT}; basename "$PWD"', cpus=2) for name in "abc"]
    cluster.kill("agent")
    finish(cluster, *blocker)
    assert [cluster.ended(job) and cluster.log(job) for job in jobs] == [f"{name}\nsky_workdir\n" for name in "abc"]
    assert len({job.code for job in cluster.client.jobs(jobs)}) == 3
    assert cluster.client.job(jobs[-1]).code == FileTree(cluster.root / "source").digest()


@pytest.mark.parametrize("nodes", [1, 2])
def test_two_versions_run_at_once_and_share_all_that_was_not_sent(start, nodes):
    cluster = start(nodes)
    cluster.send(model("old") | {"gone/only-old": "", "out/.keep": ""})
    cluster.output("true", setup="mkdir made; echo by setup > made/tool; echo first > gone/result")
    old = running(cluster, after=f"{IMPORT}; ls gone/only-old", num_nodes=nodes)
    (cluster.root / "source/gone/only-old").unlink()
    (cluster.root / "source/gone").rmdir()
    cluster.send(model("new"))

    writes = "echo a > out/a; mkdir -p deep/er; echo b > deep/er/b; echo c > made/c; echo second >> gone/result"
    job = cluster.run(f"{IMPORT}; cat made/tool; ls gone; {writes}", num_nodes=nodes)

    written = {"out/a": "a\n", "deep/er/b": "b\n", "made/c": "c\n", "gone/result": "first\nsecond\n"}
    for rank in range(nodes):
        assert cluster.log(job.id, rank=rank) == "new\nby setup\nresult\n"
        assert {name: (cluster.workdir(rank) / name).read_text() for name in written} == written
    assert finish(cluster, *old).count("old\n") == 2 * nodes
    eventually(lambda: (cluster.workdir(nodes - 1) / "model.py").read_text() == model("new")["model.py"])
    assert cluster.output('basename "$PWD"; cat out/a') == "sky_workdir\na\n"


def test_every_attempt_has_the_jobs_own_files_and_its_checkpoint(start):
    cluster = start()
    cluster.send(model("old"))
    victim, gate = running(cluster, f"{IMPORT}; echo step >> progress", "cat progress", cpus=2, preemptible=True)
    cluster.send(model("new"))
    assert cluster.output(IMPORT, cpus=2, priority=0) == "new\n"
    cluster.until_printed(victim, "started", times=2)
    log = finish(cluster, victim, gate)
    assert (log.count("old\n"), "new" in log, log.count("step")) == (2, False, 2)


@pytest.mark.parametrize("ending", ["cancel", "kill agent", "kill all"])
@pytest.mark.full
def test_outputs_reach_the_workdir_however_the_job_ends(start, ending):
    cluster = start()
    cluster.send(model("old"))
    running(cluster)
    cluster.send(model("new"))
    job_id, gate = running(cluster, "echo step >> progress")
    assert not (cluster.workdir() / "progress").exists()
    if ending == "cancel":
        cluster.client.cancel([job_id])
    else:
        cluster.kill("agent", *["supervisor"] * (ending == "kill all"))
        gate.open()
    assert (cluster.ended(job_id).attempts * "step\n") == (cluster.workdir() / "progress").read_text()
    assert all(path.is_symlink() for path in Path(cluster.nodes[0].home).glob(".sky_workdir-*"))


def test_two_jobs_that_write_one_name_both_keep_their_file_and_the_log_says_where(start):
    cluster = start()
    cluster.send(model("old"))
    old = running(cluster, after="echo old > result")
    cluster.send(model("new"))
    new = running(cluster, after="echo new > result")
    finish(cluster, *old)
    assert "~/sky_workdir/result.conflict-1" in finish(cluster, *new)
    assert {path.read_text() for path in cluster.workdir().glob("result*")} == {"old\n", "new\n"}


def test_an_output_that_a_job_has_a_link_to_keeps_its_name_while_that_job_runs(start):
    cluster = start()
    cluster.send(model("a"))
    first = running(cluster, "echo mine > result")
    cluster.send(model("b"))
    second = running(cluster, after="cat result")
    finish(cluster, *first)
    cluster.send({"result": "sent"})
    assert cluster.output("cat result") == "sent"
    assert finish(cluster, *second) == "mine\n"


def test_a_setup_beside_another_version_is_seen_by_all_as_soon_as_it_has_ended(start):
    cluster = start()
    cluster.send(model("old"))
    old = running(cluster, after=f"{IMPORT}; cat made")
    cluster.send(model("new"))
    running(cluster, setup=f"{IMPORT} > made")
    assert finish(cluster, *old) == "old\nnew\n"


def test_a_path_that_a_setup_beside_another_version_left_behind_still_leads_to_its_files(start):
    cluster = start()
    cluster.send(model("old"))
    old = running(cluster, "mkdir data")
    cluster.send(model("new"))
    cluster.output("cat ~/data/f", setup='echo made > data/f; ln -s "$PWD/data" ~/data')
    finish(cluster, *old)
    assert cluster.output("cat ~/data/f") == "made\n"


def test_a_job_that_renames_a_shared_file_renames_the_file_and_not_its_link(start):
    cluster = start()
    cluster.send(model("old"))
    running(cluster, "echo one > last.pt")
    cluster.send(model("new"))
    cluster.output(
        f"""{shlex.quote(sys.executable)} -c 'import os; os.rename("last.pt", "prev.pt")'; echo two > last.pt"""
    )
    assert read_files(cluster.workdir()) == model("old") | {"prev.pt": "one\n", "last.pt": "two\n"}


@pytest.mark.parametrize("sent", ["plain", "edited"])
@pytest.mark.full
def test_a_change_to_an_upload_is_seen_by_its_own_version_and_not_under_another(start, sent):
    cluster = start()
    cluster.send(model("old") | {"config": "plain"})
    old = running(cluster, after="cat config")
    cluster.send(model("new") | {"config": sent})
    assert cluster.output("cat config", setup="printf ', patched' >> config").endswith(f"\n{sent}, patched")
    assert finish(cluster, *old) == "plain"
    assert cluster.output("cat config") == f"{sent}, patched"
    assert read_files(cluster.workdir()) == model("new") | {"config": f"{sent}, patched"}


def test_an_output_keeps_its_name_until_a_job_needs_that_for_an_upload(start):
    cluster = start()
    cluster.send(model("old"))
    training = running(cluster, "echo early > last.pt", "echo final > last.pt")
    cluster.send({"last.pt": "early\n"})
    assert cluster.output("cat last.pt") == "early\n"
    finish(cluster, *training)
    cluster.output("true", version="")
    assert (cluster.workdir() / "last.pt").read_text() == "final\n"
    assert "last.pt.conflict-1" in cluster.output("true")


def test_the_outputs_of_a_job_in_its_own_directory_can_be_fetched_while_it_runs(start, tmp_path):
    cluster = start()
    cluster.send(model("old"))
    running(cluster)
    cluster.send(model("new"))
    job_id, _ = running(cluster, "echo so far > events")
    download(cluster.nodes[0], "events", str(tmp_path / "fetched"))
    assert (tmp_path / "fetched").read_text() == "so far\n"
    assert cluster.client.job(job_id).details == f"runs in {cluster.nodes[0].home}/.sky_workdir-{job_id}-0"


def test_a_sender_is_told_of_an_upload_that_a_job_changed_and_not_of_one_that_it_touched(start):
    cluster = start()
    cluster.send({"config": "sent", "touched": ""})
    cluster.output("echo changed > config; touch -d yesterday touched")
    (note,) = cluster.send().notes
    assert note.startswith("jobs see ~/sky_workdir/config as changed on the node, not as sent;")


def test_a_command_is_warned_of_a_setup_that_is_still_to_come(start):
    cluster = start()
    first = running(cluster)
    (second,) = cluster.client.submit_many([JobSpec("true", setup="true")], supersedes=[first[0]])
    (warning,) = sent_files.warnings(cluster.client, cluster.nodes[0], with_workdir=True)
    assert warning.startswith(f"job {second} is waiting, and has not run its `setup` yet")
    finish(cluster, *first)
    assert list(sent_files.warnings(cluster.client, cluster.nodes[0], with_workdir=True)) == []


SITE = "lib/python3.11/site-packages"


@pytest.mark.parametrize(
    ("prepare", "files", "spec", "reason"),
    [
        (f"mkdir -p ~/venv/{SITE}; pwd > ~/venv/{SITE}/_model.pth", {}, {}, "an editable install points there"),
        (f"mkdir -p ~/.cache/a/b/{SITE}; pwd > ~/.cache/a/b/{SITE}/x.pth", {}, {}, "an editable install points there"),
        ("mkdir out", {"keep.sh": "cp -a ./out/ backup"}, {}, "keep.sh runs `cp` on out"),
        ("touch a.log", {}, {"setup": "rm -f *.log"}, "its script runs `rm` on a.log"),
        ("mkdir data", {}, {"setup": "find . -name x"}, "its script runs `find` on data"),
        ("true", {}, {"envs": {"PYTHONPATH": "~/sky_workdir"}}, "its script or variables name that path"),
        ("true", {"run.sh": "cd $HOME/sky_workdir"}, {}, "run.sh names that path"),
        ("ln -s model.py alias.py", {}, {}, "alias.py is a link to its files"),
        ("mkdir .venv; touch .venv/pyvenv.cfg", {}, {"setup": "true"}, "may rebuild the virtual environment .venv"),
    ],
)
@pytest.mark.full
def test_a_job_that_would_use_the_other_versions_files_waits_and_says_why(start, prepare, files, spec, reason):
    cluster = start()
    cluster.send(model("old"))
    old = running(cluster, prepare, IMPORT)
    cluster.send(model("new") | files)
    ids = cluster.client.submit_many([JobSpec(f'{IMPORT}; basename "$PWD"', **spec)], num_jobs=2)

    eventually(lambda: all(reason in (job.details or "") for job in cluster.client.jobs(ids)))
    job = cluster.client.job(ids[0])
    assert (job.status, job.attempts, job.started_at) == ("PENDING", 0, None)
    assert f"waits for job {old[0]}, which has another version of ~/sky_workdir" in job.details
    assert finish(cluster, *old) == "old\n"
    assert [(cluster.ended(each).attempts, cluster.log(each)) for each in ids] == [(1, "new\nsky_workdir\n")] * 2


def test_a_path_to_outputs_in_the_workdir_is_no_reason_to_wait(start):
    cluster = start()
    cluster.send(model("old"))
    running(cluster, "mkdir out")
    cluster.send(model("new") | {"README.md": "It runs in ~/sky_workdir."})
    assert cluster.output(f"{IMPORT} > ~/sky_workdir/out/name; cat out/name") == "new\n"


def test_a_mount_outside_the_workdir_changes_only_between_jobs_and_an_urgent_job_preempts_for_it(start):
    cluster = start()
    cluster.send({"a": "one"}, mounts={"~/conf": "source/a"})
    old = running(cluster, after="cat ~/conf")
    victim, _ = running(cluster, preemptible=True)
    cluster.send({"a": "two"}, mounts={"~/conf": "source/a"})
    job_id = cluster.submit("cat ~/conf", priority=0)
    assert cluster.client.job(job_id).details == f"waits for job {old[0]}, which has another version of ~/conf"
    assert finish(cluster, *old) == "one"
    assert (cluster.ended(job_id) and cluster.log(job_id)) == "two"
    eventually(lambda: cluster.client.job(victim).attempts == 2)


def test_a_command_gets_what_its_user_last_sent_until_the_next_up(start, monkeypatch):
    cluster = start()
    cluster.send({"whose": "up"})
    for module in (versions, client_module):
        monkeypatch.setattr(module, "user_name", lambda: "bob")
    cluster.sender.send_workdir(FileTree(write_files(cluster.root / "bob", {"whose": "bob"}), workdir=True))
    assert [cluster.output("cat whose", user=user) for user in ("ann", "bob")] == ["up", "bob"]
    cluster.send({"whose": "up again"})
    assert cluster.output("cat whose", user="bob") == "up again"
    assert read_files(cluster.workdir()) == {"whose": "up again"}


@pytest.mark.full
def test_a_job_waits_for_the_running_one_that_it_supersedes_even_through_its_grace(start):
    cluster = start()
    released = cluster.gate()
    old, _ = running(cluster, f"trap {shlex.quote(released.wait)} TERM")
    (second,) = cluster.client.submit_many([JobSpec("true")], supersedes=[old])
    cluster.kill("agent")
    assert cluster.client.job(second).details == f"waits for job {old}, of an earlier version of the task, to end"
    (third,) = cluster.client.submit_many([JobSpec("true")], supersedes=[old, second], cancel_running=True)
    (fourth,) = cluster.client.submit_many([JobSpec("true")], supersedes=[third])
    assert [job.status for job in cluster.client.jobs()] == ["CANCELLING", "CANCELLED", "CANCELLED", "PENDING"]
    released.open()
    assert cluster.ended(fourth).started_at >= cluster.ended(old).ended_at


def test_cancel_all_takes_only_the_users_jobs_and_records_who_cancelled(start):
    cluster = start()
    theirs, _ = running(cluster, user="ann")
    own, _ = running(cluster)
    assert cluster.client.cancel_all() == [own]
    assert cluster.ended(own).details == f"cancelled by {client_module.user_name()}"
    assert f"cancelled by {client_module.user_name()}" in cluster.log(own)
    assert cluster.client.cancel_all(all_users=True) == [theirs]
