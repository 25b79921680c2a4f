"""A seeded week of GPU jobs on four nodes of eight H100s, under the real scheduler and two plain ones.

./dev python -m benchmarks.workload
"""

import random
from dataclasses import replace
from statistics import mean, median, quantiles

from skyiac.runtime.scheduler.decide import Decisions, decide
from skyiac.runtime.scheduler.resources import WHOLE, Demand, occupy, place
from skyiac.runtime.scheduler.snapshot import RunningJob, job_id_of
from tests.support.simulation import SimulatedJob, Simulation, node

NODES, GPUS, LOAD, SEEDS = 4, 8, 0.9, range(10)
MINUTE, HOUR, WEEK = 60, 3600, 7 * 24 * 3600
GRACE, CHECKPOINT = 30, 15 * MINUTE
URGENT = 100
# Share of arrivals, priority, choices of (nodes, GPUs each), median length, preemptible.
KINDS = [
    (0.30, URGENT, [(1, 1), (1, 1), (1, 2), (1, 8)], 10 * MINUTE, False),
    (0.20, 500, [(1, 2), (1, 4), (1, 8)], 2 * HOUR, False),
    (0.02, 500, [(2, 8), (4, 8)], 3 * HOUR, False),
    (0.48, 900, [(1, 1), (1, 2)], 1.5 * HOUR, True),
]


def main():
    print(f"{len(SEEDS)} weeks at {LOAD:.0%} offered load. Waits are in minutes; urgent jobs have priority {URGENT}.")
    print(f"{'':<28}{'utilisation':>12}{'urgent, p50':>13}{'urgent, mean':>14}{'urgent, p95':>13}{'all, mean':>11}")
    contenders = {
        "first in, first out": (_in_strict_order(job_id_of), False),
        "strict priority": (_in_strict_order(int), False),
        "skyiac, none preemptible": (decide, False),
        "skyiac": (decide, True),
    }
    for name, (policy, may_preempt) in contenders.items():
        weeks = [_simulate(seed, policy, may_preempt) for seed in SEEDS]
        jobs = [job for week in weeks for job in week]
        urgent = [(job.starts[0] - job.arrival) / MINUTE for job in jobs if job.priority == URGENT]
        everyone = mean((job.end - job.arrival - job.seconds) / MINUTE for job in jobs)
        useful = mean(sum(map(_gpu_seconds, week)) / (NODES * GPUS * max(job.end for job in week)) for week in weeks)
        waits = f"{median(urgent):>13.1f}{mean(urgent):>14.1f}{quantiles(urgent, n=20)[-1]:>13.1f}{everyone:>11.1f}"
        print(f"{name:<28}{useful:>12.1%}{waits}")


def _simulate(seed, policy, may_preempt):
    jobs = [
        replace(job, demand=job.demand._replace(preemptible=job.demand.preemptible and may_preempt))
        for job in _jobs(random.Random(seed))
    ]
    Simulation([node(96, GPUS)] * NODES, jobs, grace=GRACE, checkpoint_every=CHECKPOINT, policy=policy).run()
    return jobs


def _jobs(chance):
    """Each states a time limit of between 1.2 and 3 times what it takes."""
    jobs, work = [], 0
    while work < LOAD * NODES * GPUS * WEEK:
        _, priority, shapes, length, preemptible = chance.choices(KINDS, [kind[0] for kind in KINDS])[0]
        nodes, gpus = chance.choice(shapes)
        seconds = length * chance.lognormvariate(0, 0.6)
        limit = seconds * chance.uniform(1.2, 3) + GRACE
        demand = Demand(cpus=8 * gpus * WHOLE, devices=gpus, nodes=nodes, preemptible=preemptible, duration=limit)
        jobs.append(SimulatedJob(demand, seconds, chance.uniform(0, WEEK), priority))
        work += _gpu_seconds(jobs[-1])
    return sorted(jobs, key=lambda job: job.arrival)


def _gpu_seconds(job):
    return job.demand.nodes * job.demand.devices * job.seconds


def _in_strict_order(key):
    def policy(snapshot, now):
        free, starts = list(snapshot.free), []
        waiting = [(position, demand) for demand, line in snapshot.waiting.items() for position in line]
        for position, demand in sorted(waiting, key=lambda job: key(job[0])):
            if (placement := place(demand, free)) is None:
                break
            occupy(free, demand, placement)
            starts.append(RunningJob(position, demand, placement, now + demand.duration))
        return Decisions(starts, {})

    return policy


if __name__ == "__main__":
    main()
