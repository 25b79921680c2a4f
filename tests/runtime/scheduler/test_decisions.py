"""The scheduler's decisions for given snapshots and times."""

from math import inf

import pytest

from skyiac.runtime.scheduler.decide import DEPTH, decide
from skyiac.runtime.scheduler.reasons import Reasons
from skyiac.runtime.scheduler.resources import WHOLE, Allocation, Capacity, Demand, Files, place
from skyiac.runtime.scheduler.snapshot import RunningJob, Snapshot, job_id_of, queue_position
from tests.support.simulation import node


def needs(gpus=0, cpus=0.5, **rest):
    devices = {"devices": 1, "share": int(gpus * WHOLE)} if 0 < gpus < 1 else {"devices": gpus}
    return Demand(cpus=int(cpus * WHOLE), **devices, **rest)


class World:
    def __init__(self, *nodes):
        self.snapshot = Snapshot(nodes)
        self._waiting = {}
        self._ids = iter(range(1, 1 << 20))

    def running(self, demand, priority=500, stopping=False):
        job_id, placement = next(self._ids), place(demand, self.snapshot.free)
        self.snapshot.set_running(
            RunningJob(queue_position(priority, job_id), demand, placement, demand.duration, stopping)
        )
        return job_id

    def waiting(self, demand, priority=500, ready_at=None):
        job_id = next(self._ids)
        self._waiting[job_id] = queue_position(priority, job_id), demand
        self.snapshot.enqueue(*self._waiting[job_id], ready_at)
        return job_id

    def starts(self, now=0):
        return [job_id_of(running.position) for running in decide(self.snapshot, now).starts]

    def placements(self):
        return [running.placement for running in decide(self.snapshot, 0).starts]

    def evictions(self):
        return decide(self.snapshot, 0).evictions

    def reason(self, job_id):
        return Reasons(self.snapshot, 0).of(*self._waiting[job_id])


def test_order_is_priority_then_submission():
    world = World(node())
    for priority in (900, 100, 500, 100, 499.5):
        world.waiting(needs(cpus=1), priority)
    assert world.starts() == [2, 4, 5, 3, 1]


def test_fractions_share_a_device_and_leave_the_others_whole():
    world = World(node(gpus=2))
    for gpus in (0.5, 0.25, 1, 0.25, 0.25):
        world.waiting(needs(gpus))
    assert [allocation.devices for (allocation,) in world.placements()] == [(0,), (0,), (1,), (0,)]


def test_a_job_gets_devices_of_one_kind():
    world = World(Capacity(8000, 64, (WHOLE,) * 3, ("L4", "H100", "H100")))
    world.waiting(needs(2))
    world.waiting(needs(1, kind="L4"))
    assert world.placements() == [(Allocation(0, (1, 2)),), (Allocation(0, (0,)),)]


def test_a_gang_starts_on_all_its_nodes_or_none():
    world = World(node(gpus=1), node(gpus=1), node(gpus=1))
    world.running(needs(1))
    gang = world.waiting(needs(1, nodes=3))
    world.waiting(needs(1))
    assert world.starts() == []
    assert world.reason(gang) == "needs 3 nodes with 1 GPU + 0.5 CPU, 2 free"


@pytest.mark.parametrize(
    ("later", "passes"),
    [
        (needs(0, cpus=7.5), True),  # The reserved job's own half CPU comes back with the GPUs that it waits for.
        (needs(1, duration=99), True),
        (needs(1, duration=101), False),
        (needs(1), False),
        (needs(1, preemptible=True), True),
    ],
)
def test_a_later_job_backfills_only_if_it_cannot_delay_the_first(later, passes):
    world = World(node(gpus=8))
    world.running(needs(4, duration=100))
    world.waiting(needs(8))
    job_id = world.waiting(later)
    assert world.starts() == [job_id] * passes


def test_behind_a_job_with_no_time_limit_only_other_resources_are_backfilled():
    world = World(node(gpus=8))
    world.running(needs(4))
    world.waiting(needs(8))
    world.waiting(needs(1, duration=1))
    on_cpus = world.waiting(needs(cpus=2))
    assert world.starts() == [on_cpus]


def test_small_jobs_do_not_take_what_is_reserved_for_a_big_one():
    world = World(node(cpus=4))
    for _ in range(3):
        world.running(needs(cpus=1))
    big, small = world.waiting(needs(cpus=2), 100), world.waiting(needs(cpus=1))
    nothing = world.waiting(needs(cpus=0))
    assert world.starts() == [nothing]
    assert world.reason(big) == "needs 2 CPUs, 1 free"
    assert world.reason(small) == "behind job 4 (priority 100)"


def test_the_least_urgent_victims_are_taken_and_the_needless_spared():
    world = World(node(gpus=8))
    big = world.running(needs(4, preemptible=True), 700)
    world.running(needs(1, preemptible=True), 900)
    world.running(needs(3, preemptible=True), 600)
    urgent = world.waiting(needs(4), 100)
    assert world.evictions() == {big: urgent}


@pytest.mark.parametrize(("priority", "gpus"), [(100, 8), (500, 4), (600, 4)])
def test_nobody_is_evicted_in_vain_or_for_a_job_that_is_no_more_urgent(priority, gpus):
    world = World(node(gpus=8))
    world.running(needs(4))
    world.running(needs(4, preemptible=True))
    world.waiting(needs(gpus), priority)
    assert world.evictions() == {}


def test_several_urgent_jobs_evict_at_once():
    world = World(node(gpus=3))
    victims = [world.running(needs(1, preemptible=True)) for _ in range(3)]
    first, second = world.waiting(needs(1), 100), world.waiting(needs(1), 100)
    assert world.evictions() == {victims[2]: first, victims[1]: second}


def test_the_capacity_that_a_victim_freed_is_kept_for_the_urgent_job():
    world = World(node(gpus=2))
    world.waiting(needs(1, preemptible=True))
    world.running(needs(1, preemptible=True), stopping=True)
    world.waiting(needs(2), 100)
    assert (world.starts(), world.evictions()) == ([], {})


def test_a_job_in_backoff_keeps_its_place_against_less_urgent_ones_only():
    world = World(node(gpus=1))
    failed = world.waiting(needs(1), ready_at=20)
    later = world.waiting(needs(1))
    assert (world.starts(now=19), world.starts(now=20)) == ([], [failed])
    assert (world.reason(failed), world.reason(later)) == ("in backoff, retry in 20 s", "behind job 1 (priority 500)")
    urgent = world.waiting(needs(1), 100)
    assert world.starts() == [urgent]


def test_a_job_that_waits_for_a_node_blocks_no_others():
    world = World(node(), Capacity(0, 0, slots=0))
    gang, single = world.waiting(needs(cpus=8, nodes=2)), world.waiting(needs(cpus=8))
    assert world.starts() == [single]
    assert world.reason(gang) == "needs 2 nodes, 1 up"


@pytest.mark.parametrize(
    ("demand", "reason"),
    [
        (needs(8, kind="H100"), "needs 8 H100, 4 free"),
        (needs(memory=40 * 1024), "needs 40 GiB of memory, 32 GiB free"),
    ],
)
def test_the_first_job_says_what_it_lacks(demand, reason):
    world = World(node(gpus=8, memory=64 * 1024))
    world.running(needs(4, memory=32 * 1024))
    assert world.reason(world.waiting(demand)) == reason


def test_many_waiting_jobs_of_one_demand_do_not_hide_another():
    world = World(node(gpus=1))
    world.running(needs(1))
    for _ in range(DEPTH * 10):
        world.waiting(needs(1, duration=inf))
    on_cpus = world.waiting(needs())
    assert world.starts() == [on_cpus]


def with_files(workdir, data, **rest):
    """A job can have its workdir at another path, but not its mount."""
    mount = frozenset({("/data", data)})
    return needs(files=Files(workdir + data, mount | {("~/sky_workdir", workdir)}, mount), **rest)


def test_another_workdir_runs_at_once_and_another_version_of_a_mount_waits():
    world = World(node())
    first = world.running(with_files("a", "old"))
    other_code, other_data = world.waiting(with_files("b", "old")), world.waiting(with_files("a", "new"))
    assert world.starts() == [other_code]
    assert world.reason(other_data).endswith(f"; waits for job {first}, which has another version of /data")


def test_later_jobs_of_the_running_version_cannot_hold_another_off_for_ever():
    world = World(node())
    world.running(with_files("a", "old"))
    world.waiting(with_files("a", "new"))
    world.waiting(with_files("a", "old"))
    assert world.starts() == []


def test_two_versions_of_a_mount_run_at_once_on_two_nodes():
    world = World(node(), node())
    world.waiting(with_files("a", "old"))
    world.waiting(with_files("a", "new"))
    assert {allocation.node for (allocation,) in world.placements()} == {0, 1}
