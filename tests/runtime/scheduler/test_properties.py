"""What holds for any jobs on any cluster. Fits are worked out here afresh, not by the scheduler's own arithmetic."""

from collections import Counter
from dataclasses import replace
from itertools import combinations
from math import inf

from hypothesis import given, settings
from hypothesis import strategies as st

from skyiac.runtime.scheduler.decide import Decisions, decide
from skyiac.runtime.scheduler.resources import WHOLE, Demand
from skyiac.runtime.scheduler.snapshot import job_id_of
from tests.support.simulation import SimulatedJob, Simulation, node

GRACE = 2
EXAMPLES = settings(max_examples=200)


def fits(demand, capacity, running_jobs):
    fitting = 0
    for index, available in enumerate(capacity):
        cpus, memory, shares = usage(index, running_jobs)
        devices = [device for device in range(len(available.devices)) if shares[device] + demand.share <= WHOLE]
        fitting += (
            cpus + demand.cpus <= available.cpus
            and memory + demand.memory <= available.memory
            and len(devices) >= demand.devices
        )
    return fitting >= demand.nodes


def usage(index, running_jobs):
    here = [
        (running.demand, allocation)
        for running in running_jobs
        for allocation in running.placement
        if allocation.node == index
    ]
    shares = Counter()
    for demand, allocation in here:
        shares.update(dict.fromkeys(allocation.devices, demand.share))
    return sum(demand.cpus for demand, _ in here), sum(demand.memory for demand, _ in here), shares


@st.composite
def scenarios(draw):
    nodes = draw(st.lists(st.builds(node, st.integers(2, 6), st.integers(0, 4), st.just(8)), min_size=1, max_size=3))
    jobs = []
    for _ in range(draw(st.integers(3, 14))):
        seconds, (devices, share) = (
            draw(st.integers(1, 30)),
            draw(st.sampled_from([(0, WHOLE), (1, 500), *((count, WHOLE) for count in (1, 2, 4))])),
        )
        demand = Demand(
            cpus=draw(st.sampled_from([0, 500, 1000, 2000, 4000])),
            memory=draw(st.sampled_from([0, 0, 3, 6])),
            devices=devices,
            share=share,
            nodes=draw(st.sampled_from([1, 1, 1, 2, 3])),
            preemptible=draw(st.booleans()),
            duration=draw(st.sampled_from([inf, seconds + GRACE, 2 * seconds + GRACE])),
        )
        if fits(demand, nodes, []):
            jobs.append(SimulatedJob(demand, seconds, draw(st.integers(0, 20)), draw(st.sampled_from([100, 500, 900]))))
    return nodes, sorted(jobs, key=lambda job: job.arrival)


def play(scenario, observe=lambda *_: None, policy=decide):
    nodes, jobs = scenario
    return Simulation(nodes, [replace(job, starts=[]) for job in jobs], grace=GRACE, policy=policy).run(observe)


def waiting(snapshot):
    return sorted((position, demand) for demand, line in snapshot.waiting.items() for position in line)


@EXAMPLES
@given(scenarios())
def test_no_node_is_oversubscribed_and_every_job_runs_in_the_end(scenario):
    def observe(snapshot, now, decisions):
        for index, available in enumerate(snapshot.capacity):
            cpus, memory, shares = usage(index, [*snapshot.running.values(), *decisions.starts])
            assert cpus <= available.cpus
            assert memory <= available.memory
            assert all(share <= available.devices[device] for device, share in shares.items())
        for start in decisions.starts:
            assert len({allocation.node for allocation in start.placement}) == start.demand.nodes
            assert {len(set(allocation.devices)) for allocation in start.placement} == {start.demand.devices}

    simulation = play(scenario, observe)
    assert all(job.end is not None for job in simulation.jobs.values())
    assert simulation.snapshot.free == simulation.snapshot.capacity


@EXAMPLES
@given(scenarios())
def test_the_most_urgent_job_starts_or_evicts_exactly_when_it_can_and_no_victim_is_needless(scenario):
    def observe(snapshot, now, decisions):
        for victim, beneficiary in decisions.evictions.items():
            (position,) = (position for position, _ in waiting(snapshot) if job_id_of(position) == beneficiary)
            assert snapshot.running[victim].demand.preemptible
            assert snapshot.running[victim].position > position
        for position, demand in waiting(snapshot)[:1]:
            staying = {job_id: running for job_id, running in snapshot.running.items() if not running.stopping}
            victims = {victim for victim, job_id in decisions.evictions.items() if job_id == job_id_of(position)}

            def fits_without(gone, demand=demand, staying=staying):
                return fits(demand, snapshot.capacity, [staying[job_id] for job_id in staying.keys() - gone])

            starts = position in [start.position for start in decisions.starts]
            assert starts == fits(demand, snapshot.capacity, snapshot.running.values())
            possible = {
                job_id for job_id, held in staying.items() if held.demand.preemptible and held.position > position
            }
            assert fits_without(victims) if fits_without(possible) else not victims
            assert not any(fits_without(victims - {victim}) for victim in victims)

    play(scenario, observe)


@EXAMPLES
@given(scenarios())
def test_backfill_never_delays_the_reserved_job(scenario):
    def observe(snapshot, now, decisions):
        started = {start.position for start in decisions.starts}
        blocked = [job for job in waiting(snapshot) if job[0] not in started]
        if not blocked or decisions.evictions or any(running.stopping for running in snapshot.running.values()):
            return
        position, demand = blocked[0]
        unevictable = [
            running
            for running in (*snapshot.running.values(), *decisions.starts)
            if not running.is_preemptible_by(position)
        ]
        passing = [running for running in unevictable if running.position in started and running.position > position]
        ahead = [running for running in unevictable if running not in passing]

        def latest_start(running_jobs):
            times = sorted({now, *(running.ends_by for running in running_jobs), inf})
            left = ((time, [running for running in running_jobs if running.ends_by > time]) for time in times)
            return next(time for time, running_jobs in left if fits(demand, snapshot.capacity, running_jobs))

        assert latest_start(unevictable) == latest_start(ahead)
        if passing and latest_start(ahead) == inf:  # Then the jobs in its way may end in any order.
            for left in (left for count in range(len(ahead)) for left in combinations(ahead, count)):
                assert fits(demand, snapshot.capacity, [*left, *passing]) == fits(demand, snapshot.capacity, left)

    play(scenario, observe)


@EXAMPLES
@given(scenarios())
def test_a_pass_leaves_its_snapshot_alone(scenario):
    def policy(snapshot, now) -> Decisions:
        before = repr(vars(snapshot))
        decisions = decide(snapshot, now)
        assert repr(vars(snapshot)) == before
        assert snapshot.fronts == sorted((line[0], demand) for demand, line in snapshot.waiting.items())
        return decisions

    play(scenario, policy=policy)


def test_a_big_job_is_not_starved_by_small_ones_that_keep_coming():
    small = [SimulatedJob(Demand(devices=1), 7, arrival) for arrival in range(200)]
    big = SimulatedJob(Demand(devices=8), 5, arrival=20.5)
    Simulation([node(gpus=8)], sorted([*small, big], key=lambda job: job.arrival)).run()
    assert big.starts == [27]
