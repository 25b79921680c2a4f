"""A real agent's queue is backed up to a directory, and a second agent starts from that."""

import os
from contextlib import ExitStack

import pytest

from skyiac.client import backup as head_backup
from skyiac.client.install import uninstall
from skyiac.client.jobs import JobSpec, JobStatus
from skyiac.deploy.job_records import restoring
from skyiac.deploy.job_records.backup import back_up
from skyiac.provider.agent import Agent, AgentInputs, AgentOutputs
from skyiac.provider.resource import Context
from skyiac.state import queue_backups
from skyiac.state.backend import Backend
from skyiac.state.context import OperationContext
from skyiac.state.object_location import objects_of
from skyiac.state.store import Store
from tests.support.agents import Cluster, running_cluster
from tests.support.idle_target import Target
from tests.support.lifecycle import record, state
from tests.support.waiting import eventually
from tests.support.webhooks import running_webhook

pytestmark = pytest.mark.full


class Heads:
    def __init__(self, root, stack):
        self._root, self._stack = root, stack
        self.store = Store(Backend(f"file://{root / 'state'}"), OperationContext(root))
        self.state = state(record())
        self.objects = objects_of(self.store.backend)
        self.old = stack.enter_context(running_cluster(root / "old", gpus=1))

    def back_up(self, cluster=None):
        return back_up(self.store, self.state, (cluster or self.old).nodes[0], 1 << 30)

    def restore(self, name="new", *, edit=lambda file, backup: None, is_held=False, **options):
        backup, path = queue_backups.find(self.objects, self.state), self._root / "file"
        with restoring.restore_file(self.store, backup, path) as file:
            restoring.add_versions(self.store, backup, file)
            edit(file, backup)
        for _ in range(2):  # As after a kill.
            head_backup.restore(Cluster(self._root / name).nodes[0], path, is_held=is_held)
        return self._stack.enter_context(running_cluster(self._root / name, **options))


@pytest.fixture
def heads(tmp_path):
    with ExitStack() as stack:
        yield Heads(tmp_path, stack)


def test_each_job_gets_its_own_files_and_secrets_through_two_losses(heads):
    old, gate, large = heads.old, heads.old.gate(), os.urandom(5 << 20).hex()
    script = f"{gate.wait}; echo $(cat word) $(wc -c <large) $TOKEN $SKYPILOT_TASK_ID"
    for word in ("first", "second"):
        old.send({"word": word, "large": large})
        old.submit(script, secrets={"TOKEN": f"{word}-token"})
        heads.back_up()
    old.client.set_secrets([2], {"TOKEN": "newer-token"})
    heads.back_up()
    task_ids = old.client.task_ids([1, 2])
    uninstall(old.nodes)

    heads.back_up(middle := heads.restore("middle"))
    uninstall(middle.nodes)
    new = heads.restore()
    gate.open()

    new.client.wait()
    size = len(large)
    assert (
        new.log(1) + new.log(2) == f"first {size} first-token {task_ids[0]}\nsecond {size} newer-token {task_ids[1]}\n"
    )
    assert new.output("cat word") == "second"


def test_ended_jobs_keep_their_records_and_logs_without_secrets(heads):
    old = heads.old
    old.run("echo $TOKEN; echo done", secrets={"TOKEN": "hunter2"})
    heads.back_up()
    old.run("echo oops; exit 3")
    heads.back_up()
    jobs = old.client.jobs()

    new = heads.restore()

    assert (new.client.jobs(), new.log(1), new.log(2)) == (jobs, "<redacted>\ndone\n", "oops\n")
    assert new.ended(*new.client.retry([2])).exit_code == 3


def test_a_held_queue_starts_nothing_and_a_job_that_was_seen_to_end_stays_ended(heads):
    old, gate = heads.old, heads.old.gate()
    first = old.submit(gate.wait)
    dependent, other = old.submit(after=[first]), old.submit(gate.wait)
    old.until(other, "RUNNING")
    heads.back_up()

    def fail(file, backup):
        restoring.add_statuses(file, backup, {first: JobStatus.FAILED})

    new = heads.restore(edit=fail, is_held=True)
    gate.open()

    assert [job.status for job in new.client.jobs()] == ["FAILED", "CANCELLED", "RECOVERING"]
    assert "until the new head has its files" in new.client.job(other).details
    new.client.call("resume-queue")
    assert (new.ended(other).attempts, new.client.job(dependent).attempts) == (2, 0)


def test_a_held_queue_that_nobody_resumes_does_not_keep_autostop_off(heads, tmp_path):
    heads.old.submit(heads.old.gate().wait)
    heads.back_up()
    target = Target(tmp_path)

    new = heads.restore(is_held=True, idle=target.idle())
    new.client.defer_autostop(0)

    eventually(lambda: "halted 0" in target.events)
    assert target.events[-2:] == ["stop", "halted 0"]


def test_jobs_that_cannot_go_on_are_cancelled_and_the_others_say_that_they_recover(heads):
    old, gate = heads.old, heads.old.gate()
    with running_webhook() as webhook:
        notify = {"secrets": {"SKYIAC_NOTIFY_URL": webhook.url}, "notify": ["recovering", "cancelled"]}
        cancelling = old.submit(f"trap '' TERM; echo ready; {gate.wait}", grace=600)
        too_large, moved = (old.submit(gate.wait, accelerator="H100", accelerator_count=0.5, **notify) for _ in "ab")
        old.until_printed(cancelling, "ready")
        old.until(moved, "RUNNING")
        old.client.cancel([cancelling])
        assert heads.back_up().unfinished == 2

        def without_gpu(file, _):
            file.set_resources([moved], {"accelerator": None, "accelerator_count": None})

        new = heads.restore(edit=without_gpu)
        gate.open()

        assert [job.status for job in new.client.wait()] == ["CANCELLED", "CANCELLED", "SUCCEEDED"]
        assert "on the cluster's new nodes the job could never start" in new.client.job(too_large).details
        webhook.await_messages(2)
        assert sorted(webhook.events) == [(too_large, "cancelled"), (moved, "recovering")]


def test_a_large_queue_is_copied_once(heads):
    old, gate = heads.old, heads.old.gate()
    blocker = old.submit(gate.wait)
    old.client.submit_many([JobSpec("true", after=[blocker], secrets={"TOKEN": "hunter2"})], num_jobs=100_000)
    first = heads.back_up()

    for _ in range(3):
        old.run()
        last = heads.back_up()

    assert (last.parts[:-1], last.last_part_size < 10_000) == (first.parts, True)
    assert sorted(heads.objects.names(queue_backups.PARTS)) == sorted(last.parts)
    assert heads.restore().client.info().unfinished_jobs == 100_001


def test_a_ledger_that_was_written_anew_is_copied_anew(heads):
    old = heads.old
    old.run()
    before = heads.back_up()
    with old.agent_held_down():
        os.truncate(f"{old.nodes[0].agent_dir}/queue.ledger", 20)
    old.run()
    old.take_complaints()

    assert set(heads.back_up().parts).isdisjoint(before.parts)
    assert [job.status for job in heads.restore().client.jobs()] == ["SUCCEEDED"] * 2


def test_a_backup_starts_anew_under_a_changed_passphrase(heads, monkeypatch):
    heads.old.run()
    before = heads.back_up()
    monkeypatch.setenv("PULUMI_CONFIG_PASSPHRASE", "changed")
    heads.old.run()

    assert heads.back_up().key != before.key
    assert [job.status for job in heads.restore().client.jobs()] == ["SUCCEEDED"] * 2


def test_of_two_backups_at_once_one_counts_and_nothing_of_the_other_is_left(heads, monkeypatch):
    heads.old.run()
    heads.back_up()
    read_changes = head_backup.read_changes

    def overtaken(*arguments):
        yield from read_changes(*arguments)
        monkeypatch.setattr(head_backup, "read_changes", read_changes)
        heads.old.run()
        heads.back_up()

    monkeypatch.setattr(head_backup, "read_changes", overtaken)

    assert heads.back_up() is None
    assert heads.objects.names(queue_backups.PARTS) == queue_backups.find(heads.objects, heads.state).parts
    assert len(heads.restore().client.jobs()) == 2


def test_a_move_to_another_cloud_ends_the_old_nodes_jobs_before_the_new_ones_have_an_agent(heads, tmp_path):
    old, new = heads.old, Cluster(tmp_path / "new")
    old.until(old.submit("sleep 600"), "RUNNING")

    def inputs(cluster, cloud):
        place = {"cluster": "test", "location": {"cloud": cloud}, "code": ""}
        return AgentInputs(head=cluster.nodes[0].to_json(), settings=[{}], **place)

    outputs = AgentOutputs(database="")
    try:
        Agent(Context(tmp_path, print, print)).update(inputs(old, "gcp"), outputs, inputs(new, "nebius"))
        assert (old.processes_of_jobs(), new.client.last_id()) == ([], 0)
    finally:
        new.client.close()
        uninstall(new.nodes)


def test_of_two_backups_at_once_the_slower_gives_way_and_reports_no_damage(heads, monkeypatch):
    heads.old.until(heads.old.submit("true"), "SUCCEEDED")
    heads.back_up()
    heads.old.until(heads.old.submit("true"), "SUCCEEDED")
    read_changes = head_backup.read_changes

    def after_another(*arguments):
        monkeypatch.setattr(head_backup, "read_changes", read_changes)
        heads.back_up()
        return read_changes(*arguments)

    monkeypatch.setattr(head_backup, "read_changes", after_another)

    assert (heads.back_up(), queue_backups.find(heads.objects, heads.state).last_id) == (None, 2)
