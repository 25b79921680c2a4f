"""The scenarios that every target must pass, through the real command line and engine.

A target subclasses `Contract` in `test_contract_<cloud>.py`, and gives it a fixture `target`.
"""

from abc import ABC, abstractmethod

import pytest

from tests.rig import job_checks
from tests.support.processes import kill_with_children
from tests.support.waiting import eventually


class Target(ABC):
    """What the scenarios need to know of a target, and to do behind skyiac's back."""

    infra: str
    resources = {}  # noqa: RUF012 - whatever else its tasks need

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

    def test_up(self, skyiac, target):
        skyiac.write("task.yaml", target.task("idle"))
        assert {op for op, _ in skyiac.changes("task.yaml")} == {"create"}
        assert not skyiac.clusters()
        assert not target.leftovers()

        skyiac("up", "task.yaml", "-y")

        assert skyiac.clusters()["idle"]["status"] == "UP"
        assert skyiac.jobs("idle") == {}

    def test_run(self, skyiac, target):
        skyiac.write("code/greeting.txt", "hello")
        run = 'echo "$(cat greeting.txt) $(cat ~/set-up) $WHO ${#API_KEY}"; exit 7'
        setup = "[[ ${CUDA_VISIBLE_DEVICES-unset} ]] || nvidia-smi && echo dear > ~/set-up"
        keys = {"workdir": "code", "envs": {"WHO": "you"}, "secrets": {"API_KEY": None}}
        skyiac.write("task.yaml", target.task("work", setup=setup, run=run, **keys))

        result = skyiac("up", "task.yaml", "-y", "--secret", "API_KEY=canary-1", code=100)

        assert "hello dear you 8\n" in result.out
        assert (skyiac.jobs("work")[1]["status"], skyiac.jobs("work")[1]["exit_code"]) == ("FAILED", 7)
        assert skyiac("exec", "work", "--", "cat", "greeting.txt").out.endswith("hello")
        assert skyiac("exec", "work", "task.yaml", code=100).out == "hello dear you 8\n"
        assert skyiac("ssh", "work", "--", "echo $WHO").out == "you\n"
        assert not [
            path for path in (skyiac.home / "state").rglob("*.*") if path.is_file() and b"canary-1" in path.read_bytes()
        ]
        for check in job_checks.all_checks():  # On this cluster, since another would take longer than they do.
            check(skyiac, "work")

    def test_no_op(self, skyiac, target):
        skyiac.write("task.yaml", target.task("still", run="echo once"))
        skyiac("up", "task.yaml", "-y")

        assert skyiac.json("preview", "task.yaml", "--check")["changes"] == []
        assert "once" in skyiac("up", "task.yaml").out  # With nothing to agree to, nothing is asked.
        assert list(skyiac.jobs("still")) == [1]

    def test_edit(self, skyiac, target):
        run = "until [ -e ~/released ]; do sleep 0.1; done; echo first > ~/kept"
        skyiac.write("task.yaml", target.task("edited", run=run))
        skyiac("up", "task.yaml", "-y", "-d")
        skyiac.await_status("edited", 1, "RUNNING")
        keys = {"setup": "echo setup; echo $NEW > ~/set-up", "run": "cat ~/kept ~/set-up", "envs": {"NEW": "second"}}
        skyiac.write("task.yaml", target.task("edited", **keys))

        assert skyiac.changes("task.yaml") == [("update", "Job")]
        skyiac("up", "task.yaml", "-y", "-d")
        assert skyiac.jobs("edited")[2]["details"].startswith("waits for job 1")
        skyiac("ssh", "edited", "--", "touch ~/released")
        assert skyiac("logs", "edited", 2).out == "setup\nfirst\nsecond\n"
        assert skyiac("up", "task.yaml", "-y", "--rerun").out == "setup\nfirst\nsecond\n"

    def test_volume_survives(self, skyiac, target):
        skyiac("volumes", "apply", skyiac.write("volume.yaml", target.volume("kept")), "-y")
        run = "echo run >> /data/runs; echo runs: $(wc -l < /data/runs)"
        skyiac.write("task.yaml", target.task("writer", volumes={"/data": "kept"}, run=run))
        skyiac("up", "task.yaml", "-y")
        assert skyiac.volumes()["kept"]["used_by"] == ["writer"]
        assert "in use by writer" in skyiac("volumes", "delete", "kept", "-y", code=1).err

        skyiac("down", "writer", "-y")

        assert skyiac.volumes()["kept"]["status"] == "READY"
        assert "runs: 2\n" in skyiac("up", "task.yaml", "-y").out

    def test_guard(self, skyiac, target):
        skyiac.write("infra/volume.yaml", target.volume("precious"))
        skyiac.write("infra/task.yaml", target.task("trained", run="echo weights > ~/model"))
        skyiac("up", "infra", "-y")
        skyiac("wait", "trained")
        for file in (skyiac.cwd / "infra").iterdir():
            file.unlink()

        refusal = skyiac("up", "infra", "-y", "--prune", "--allow-loss", "trained", code=1)

        assert "--allow-loss precious" in refusal.err
        assert "weights" in skyiac("exec", "trained", "--", "cat ~/model").out
        assert "--allow-loss trained" in skyiac("up", "infra", "-y", "--prune", code=1).err
        skyiac("up", "infra", "-y", "--prune", "--allow-loss", "trained", "--allow-loss", "precious")
        assert (skyiac.clusters(), skyiac.volumes()) == ({}, {})

    def test_drift(self, skyiac, target):
        skyiac.write("task.yaml", target.task("fragile", run="echo done"))
        skyiac("up", "task.yaml", "-y")
        assert skyiac.json("drift") == {"changes": []}

        target.delete_head("fragile")

        assert {change["stack"] for change in skyiac.json("drift", code=3)["changes"]} == {"fragile"}
        repair = skyiac("up", "task.yaml", "-y")
        assert "done" in repair.out
        assert "queue is gone" in repair.err
        skyiac("drift")

    def test_interrupted_up(self, skyiac, target):
        skyiac.write("task.yaml", target.task("cut", run="echo run >> ~/runs; echo runs: $(wc -l < ~/runs)"))
        _kill_while_creating(skyiac.start("up", "task.yaml", "-y"))

        assert "runs: 1\n" in skyiac("up", "task.yaml", "-y").out
        assert list(skyiac.jobs("cut")) == [1]
        assert skyiac.changes("task.yaml") == []

    def test_down_leaves_nothing(self, skyiac, target):
        skyiac.write("task.yaml", target.task("busy", run="setsid tail -f /dev/null & tail -f /dev/null"))
        skyiac("up", "task.yaml", "-y", "--detach")
        skyiac.await_status("busy", 1, "RUNNING")
        assert target.leftovers()
        _kill_while_creating(skyiac.start("up", "task.yaml", "-y", "--cluster", "half-made"))

        assert "1 unfinished job is ended" in skyiac("down", "busy", "half-made", "-y").err

        assert skyiac.clusters() == {}
        eventually(lambda: not target.leftovers())


def _kill_while_creating(up):
    assert any("creating" in line for line in up.stderr)
    kill_with_children(up)
