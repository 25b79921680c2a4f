"""What every target must do, through the real command line and engine.

A target subclasses `Contract` in `test_contract_<cloud>.py`, and gives it a fixture `target`. Making a cluster costs
more than most checks do, so the checks are steps in the life of one. A failure's traceback names its step.
The steps in which no code of a target has a part run on `local`, and on the others only with `--full`.
"""

import os
import pty
from abc import ABC, abstractmethod

import pytest

from tests.rig import groups, job_checks, pools, rotation, services
from tests.support.cli import files_holding
from tests.support.controller import await_idle_exit, with_controller
from tests.support.processes import kill_with_children
from tests.support.waiting import eventually

CLUSTER, VOLUME = "train", "kept"
TASK_FILE, VOLUME_FILE = "infra/task.yaml", "infra/volume.yaml"
SECRET = ("--secret", "API_KEY=canary-1")
NEVER_ENDS = "setsid tail -f /dev/null & tail -f /dev/null"
COUNT_ON_VOLUME = "echo run >> /data/runs; echo runs on the volume: $(wc -l < /data/runs)"


class Target(ABC):
    """What the steps need to know of a target, and to do behind skyiac's back."""

    infra: str
    resources = {}  # noqa: RUF012 - whatever else its tasks need
    most_nodes = 3
    connects_clusters = True
    resizes = True
    serves = True

    @abstractmethod
    def volume(self, name):
        """What a volume file holds."""

    @abstractmethod
    def delete_head(self, cluster):
        """Destroy the head, with its disk."""

    @abstractmethod
    def leftovers(self):
        """All that skyiac has made on the target and not deleted: nodes, disks, claims, processes."""

    def task(self, name, **keys):
        return {"name": name, "resources": {"infra": self.infra, **self.resources}, **keys}


class Contract:
    @pytest.fixture(autouse=True)
    def _nothing_outlives_the_test(self, skyiac, target):
        yield
        skyiac("down", "*", "-y")
        skyiac("volumes", "delete", "*", "-y")
        eventually(lambda: not target.leftovers())

    @pytest.mark.timeout(1200)
    def test_the_life_of_a_cluster(self, skyiac, target, pytestconfig):
        takes_every_step = target.infra == "local" or pytestconfig.getoption("--full")
        a_preview_makes_nothing(skyiac, target)
        skyiac("volumes", "apply", VOLUME_FILE, "-y")
        of_the_volume = set(target.leftovers())

        up_runs_the_task_with_its_files_and_secret(skyiac)
        for check in job_checks.all_checks(with_generic=takes_every_step):
            check(skyiac, CLUSTER)
        if takes_every_step:
            a_file_that_is_edited_after_the_preview_never_runs(skyiac)
            an_edit_updates_only_the_job_which_waits_for_the_last(skyiac, target)
        a_volume_in_use_is_not_deleted(skyiac, target)
        an_unchanged_up_submits_nothing(skyiac)
        a_lost_head_is_drift_and_up_repairs_it(skyiac, target)
        if takes_every_step:
            replace_job_runs_the_current_task_though_its_job_has_ended(skyiac, target)
        else:
            skyiac("exec", CLUSTER, "-d", "--", NEVER_ENDS)
        down_ends_jobs_and_half_made_clusters_and_leaves_only_the_volume(skyiac, target, of_the_volume)
        jobs_and_logs_outlive_the_cluster(skyiac)

        an_interrupted_up_is_finished_by_the_next_and_finds_the_volumes_data(skyiac, target)
        if takes_every_step:
            pruning_needs_consent_for_each_loss(skyiac)
            eventually(lambda: not target.leftovers())

    @pytest.mark.full
    def test_the_controller_ends_the_whole_bill_of_a_detached_job(self, skyiac, target):
        skyiac.write(TASK_FILE, target.task(CLUSTER, run="echo trained"))

        assert "started a controller" in with_controller(skyiac)("up", TASK_FILE, "-y", "-d", "--down").err
        await_idle_exit(skyiac)

        eventually(lambda: not target.leftovers())
        assert skyiac("logs", CLUSTER, 1).out == "trained\n"

    @pytest.mark.full
    @pytest.mark.timeout(1200)
    def test_a_rotation_ends_no_job_and_shuts_out_the_old_keys(self, skyiac, target):
        rotation.a_running_cluster_gets_new_keys(skyiac, target)
        rotation.a_stopped_cluster_gets_new_keys_as_it_starts(skyiac)

    @pytest.mark.full
    def test_a_directory_makes_a_volume_and_an_idle_cluster(self, skyiac, target):
        skyiac.write(VOLUME_FILE, target.volume(VOLUME))
        skyiac.write(TASK_FILE, target.task(CLUSTER))

        skyiac("up", "infra", "-y")

        assert (skyiac.clusters()[CLUSTER]["status"], skyiac.volumes()[VOLUME]["status"]) == ("UP", "READY")
        assert skyiac.jobs(CLUSTER) == {}

    @pytest.mark.full
    @pytest.mark.timeout(1200)
    def test_a_service_drops_no_request(self, skyiac, target):
        if target.serves:
            services.a_service_drops_no_request(skyiac, target, with_faults=target.infra in ("local", "k8s"))
        else:
            task = target.task(CLUSTER, service={"replicas": 1, "readiness_probe": "/"}, run="serve")
            skyiac.write(TASK_FILE, task | {"resources": task["resources"] | {"ports": 8000}})
            assert "a service cannot run" in skyiac("up", TASK_FILE, "-y", code=None).err

    @pytest.mark.full
    @pytest.mark.timeout(1200)
    def test_a_pool_follows_its_queue(self, skyiac, target):
        if target.most_nodes > 1 and target.resizes:
            pools.a_pool_grows_and_shrinks_with_no_command_running(skyiac, target)
        else:
            skyiac.write(TASK_FILE, target.task(CLUSTER, pool={"max_workers": 2}))
            assert "does-not-fit" in skyiac("up", TASK_FILE, "-y", code=None).err

    @pytest.mark.full
    def test_a_job_group_runs_together_and_ends_its_bill(self, skyiac, target):
        if target.connects_clusters:
            groups.a_detached_group_finds_its_peers_and_ends_with_its_primary(skyiac, target)
        else:
            groups.write_group(skyiac, target, inter_connection=True)
            assert "no-host-names" in skyiac("up", groups.FILE, "-y", code=None).err


def a_preview_makes_nothing(skyiac, target):
    skyiac.write(VOLUME_FILE, target.volume(VOLUME))
    skyiac.write("code/greeting.txt", "hello")
    _write_task(
        skyiac,
        target,
        workdir="code",
        envs={"WHO": "you"},
        secrets={"API_KEY": None},
        setup="[[ ${CUDA_VISIBLE_DEVICES-unset} ]] || nvidia-smi && echo dear > ~/set-up",
        run='echo "$(cat greeting.txt) $(cat ~/set-up) $WHO ${#API_KEY}"; exit 7',
    )

    assert {op for op, _ in skyiac.changes("infra", *SECRET)} == {"create"}

    assert not skyiac.clusters()
    assert not target.leftovers()


def up_runs_the_task_with_its_files_and_secret(skyiac):
    assert "hello dear you 8\n" in skyiac("up", TASK_FILE, "-y", *SECRET, code=100).out

    assert skyiac.clusters()[CLUSTER]["status"] == "UP"
    assert [(job["id"], job["status"], job["exit_code"]) for job in skyiac.json("queue", CLUSTER)] == [(1, "FAILED", 7)]
    assert skyiac("exec", CLUSTER, "--", "cat", "greeting.txt").out.endswith("hello")
    assert skyiac("exec", CLUSTER, TASK_FILE, code=100).out == "hello dear you 8\n"
    assert skyiac("ssh", CLUSTER, "--", "echo $WHO").out == "you\n"
    assert not files_holding("canary-1", skyiac.home / "state")


def a_file_that_is_edited_after_the_preview_never_runs(skyiac):
    jobs = list(skyiac.jobs(CLUSTER))
    skyiac.write("code/greeting.txt", "previewed")
    keyboard, terminal = pty.openpty()
    with skyiac.start("up", TASK_FILE, *SECRET, stdin=terminal) as up:
        assert any("to update" in line for line in up.stderr)
        skyiac.write("code/greeting.txt", "edited since")
        os.write(keyboard, b"y\n")
        said = up.stderr.read()
    os.close(keyboard)
    os.close(terminal)

    assert (up.returncode, "greeting.txt has changed since" in said) == (1, True), said
    assert list(skyiac.jobs(CLUSTER)) == jobs


def an_edit_updates_only_the_job_which_waits_for_the_last(skyiac, target):
    _write_task(skyiac, target, run="until [ -e ~/released ]; do sleep 0.1; done; echo first > ~/kept")
    first = _up_detached(skyiac)
    skyiac.await_status(CLUSTER, first, "RUNNING")
    setup = "echo setup; echo $NEW > ~/set-up"
    _write_task(skyiac, target, setup=setup, run="cat ~/kept ~/set-up", envs={"NEW": "second"})

    assert skyiac.changes(TASK_FILE) == [("update", "Job")]
    second = _up_detached(skyiac)

    assert skyiac.jobs(CLUSTER)[second]["details"].startswith(f"waits for job {first}")
    skyiac("ssh", CLUSTER, "--", "touch ~/released")
    assert skyiac("logs", CLUSTER, second).out == "setup\nfirst\nsecond\n"
    assert skyiac("up", TASK_FILE, "-y", "--rerun").out == "setup\nfirst\nsecond\n"


def a_volume_in_use_is_not_deleted(skyiac, target):
    _write_task(skyiac, target, run=COUNT_ON_VOLUME)
    skyiac("up", TASK_FILE, "-y")

    assert skyiac.volumes()[VOLUME]["used_by"] == [CLUSTER]
    assert f"in use by {CLUSTER}" in skyiac("volumes", "delete", VOLUME, "-y", code=1).err


def an_unchanged_up_submits_nothing(skyiac):
    jobs = list(skyiac.jobs(CLUSTER))

    assert skyiac.json("preview", TASK_FILE, "--check")["changes"] == []
    assert "runs on the volume: 1\n" in skyiac("up", TASK_FILE).out  # With nothing to agree to, nothing is asked.
    assert list(skyiac.jobs(CLUSTER)) == jobs


def a_lost_head_is_drift_and_up_repairs_it(skyiac, target):
    assert skyiac.json("drift") == {"changes": []}

    target.delete_head(CLUSTER)

    assert {change["stack"] for change in skyiac.json("drift", code=3)["changes"]} == {CLUSTER}
    repair = skyiac("up", TASK_FILE, "-y")
    assert "runs on the volume: 2\n" in repair.out
    assert "queue is gone" in repair.err or "the new head has the queue" in repair.err  # If a round had seen it.
    skyiac("drift")


def replace_job_runs_the_current_task_though_its_job_has_ended(skyiac, target):
    """Leaves that job running, with a process that has left its session."""
    _write_task(skyiac, target, run=f"echo $VERSION; {NEVER_ENDS}")
    old = _up_detached(skyiac, "--env=VERSION=old")
    skyiac.await_status(CLUSTER, old, "RUNNING")
    skyiac("cancel", CLUSTER, _up_detached(skyiac, "--env=VERSION=new"))

    current = _up_detached(skyiac, "--env=VERSION=new", "--replace-job")

    eventually(lambda: skyiac("logs", CLUSTER, current, "--no-follow", code=None).out == "new\n")
    assert [skyiac.jobs(CLUSTER)[job]["status"] for job in (old, current)] == ["CANCELLED", "RUNNING"]


def down_ends_jobs_and_half_made_clusters_and_leaves_only_the_volume(skyiac, target, of_the_volume):
    assert target.leftovers()
    _kill_while_creating(skyiac.start("up", skyiac.write("other.yaml", target.task("half-made", run="true")), "-y"))
    skyiac("ssh", CLUSTER, "--", f"kill -9 {skyiac.clusters()[CLUSTER]['agent_pid']}")

    assert "1 unfinished job is ended" in skyiac("down", CLUSTER, "half-made", "-y").err

    assert skyiac.clusters() == {}
    assert skyiac.volumes()[VOLUME]["status"] == "READY"
    eventually(lambda: set(target.leftovers()) == of_the_volume)


def jobs_and_logs_outlive_the_cluster(skyiac):
    last = skyiac.json("jobs", CLUSTER)[-1]

    assert (last["cluster"], last["status"]) == (CLUSTER, "CANCELLED")
    assert skyiac("logs", CLUSTER, 1).out == "runs on the volume: 2\n"


def an_interrupted_up_is_finished_by_the_next_and_finds_the_volumes_data(skyiac, target):
    _write_task(skyiac, target, run=f"echo weights >> ~/model; echo runs here: $(wc -l < ~/model); {COUNT_ON_VOLUME}")
    _kill_while_creating(skyiac.start("up", TASK_FILE, "-y"))

    assert "runs here: 1\nruns on the volume: 3\n" in skyiac("up", TASK_FILE, "-y").out

    assert list(skyiac.jobs(CLUSTER)) == [1]
    assert skyiac.changes(TASK_FILE) == []


def pruning_needs_consent_for_each_loss(skyiac):
    skyiac("up", "infra", "-y")  # A directory prunes only the stacks that it has applied.
    skyiac("wait", CLUSTER)
    for file in (TASK_FILE, VOLUME_FILE):
        (skyiac.cwd / file).unlink()
    prune = ("up", "infra", "-y", "--prune")

    assert f"--allow-loss {VOLUME}" in skyiac(*prune, "--allow-loss", CLUSTER, code=1).err
    assert "weights" in skyiac("exec", CLUSTER, "--", "cat ~/model").out
    assert f"--allow-loss {CLUSTER}" in skyiac(*prune, code=1).err

    skyiac(*prune, "--allow-loss", CLUSTER, "--allow-loss", VOLUME)
    assert (skyiac.clusters(), skyiac.volumes()) == ({}, {})


def _write_task(skyiac, target, **keys):
    skyiac.write(TASK_FILE, target.task(CLUSTER, volumes={"/data": VOLUME}, **keys))


def _up_detached(skyiac, *flags):
    """Returns the id of the job that was submitted."""
    (job,) = skyiac.json("up", TASK_FILE, "-y", "--detach", *flags)["jobs"][CLUSTER]
    return job


def _kill_while_creating(up):
    assert any("creating" in line for line in up.stderr)
    kill_with_children(up)
