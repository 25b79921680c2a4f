"""What sampling costs."""

import time

from benchmarks.figures import Figure
from benchmarks.job_queue.measuring import daemons_of, megabytes
from skyiac import JobSpec
from tests.support.agents import running_cluster
from tests.support.waiting import eventually
from tests.support.workloads import samplers_of

JOBS, SETTLING_SECONDS, SECONDS = 100, 5, 30


def sampling(scratch):
    with running_cluster(scratch, cpus=JOBS) as cluster:
        ids = cluster.client.submit_many([JobSpec("sleep 1000 | cat", memory_gib=0.1)], num_jobs=JOBS)
        eventually(lambda: sum(bool(job.memory_bytes) for job in cluster.client.usage().jobs) == JOBS)
        time.sleep(SETTLING_SECONDS)
        daemons, (sampler,) = daemons_of(cluster), samplers_of(cluster)
        before = [_cpu_seconds(each) for each in (sampler, *daemons)]
        time.sleep(SECONDS)
        shares = [100 * (_cpu_seconds(each) - b) / SECONDS for each, b in zip((sampler, *daemons), before, strict=True)]
        period = cluster.client.usage_series(ids[0])[-2].seconds
        basis = "sampler {:.2f} + agent {:.2f} + supervisor {:.2f}".format(*shares)
        basis += f", every {period:.1f} s, in {megabytes([sampler]):.0f} MB"
        yield Figure(f"queue: % of a core to sample {JOBS} jobs", sum(shares), basis, at_most=2)
        cluster.client.wait(cluster.client.cancel(ids))
        eventually(lambda: not samplers_of(cluster))
        yield Figure("queue: resident MB, idle after sampling", megabytes(daemons))


def _cpu_seconds(process):
    return sum(process.cpu_times()[:4])
