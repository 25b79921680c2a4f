"""Which job ends when memory runs out."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skyiac.runtime.usage import oom
from skyiac.runtime.usage.limits import Limits
from skyiac.runtime.usage.pressure import JobMemory, Memory, choose_victim, default_share, kernel_ranking
from tests.support.files import write_files

GIB = 1 << 30
FULL = Memory(100 * GIB, 0)


def victim_of(memory, jobs):
    return choose_victim(memory, jobs, default_share(memory, memory.total, jobs))


def jobs_of(**sizes):
    """Each is a pair of GiB: requested, and used by one process."""
    return [JobMemory(key, int(a * GIB), int(b * GIB), int(b * GIB)) for key, (a, b) in sizes.items()]


@pytest.mark.parametrize(
    ("jobs", "victim"),
    [
        (jobs_of(large=(80, 70), small=(1, 30)), "small"),
        (jobs_of(slightly=(60, 61), far=(10, 39)), "far"),
        (jobs_of(within=(50, 50), also=(50, 49)), None),
        (jobs_of(unnamed=(0, 60), runaway=(1, 40)), "runaway"),
        (jobs_of(unnamed=(0, 98), slightly=(1, 1.1)), "unnamed"),
        (jobs_of(unnamed=(0, 30), within=(80, 70)), "unnamed"),
        (jobs_of(larger=(0, 70), smaller=(0, 30)), "larger"),
        (jobs_of(unnamed=(0, 1), within=(10, 9)), None),
        ([], None),
    ],
)
def test_under_pressure_the_job_furthest_over_its_request_ends(jobs, victim):
    chosen = victim_of(FULL, jobs)
    assert (chosen and chosen.key) == victim


@pytest.mark.parametrize(
    ("jobs", "others_at_start", "victim"),
    [
        (jobs_of(over=(8, 12)), 10, None),
        (jobs_of(over=(8, 12)), 86, "over"),
        (jobs_of(unnamed=(0, 60)), 10, None),
        (jobs_of(unnamed=(0, 28), slightly=(1, 2)), 70, "unnamed"),
        (jobs_of(shell=(0, 0.1), within=(60, 29.9)), 70, None),
    ],
)
def test_what_other_programs_take_ends_no_job_and_what_they_held_is_not_shared_out(jobs, others_at_start, victim):
    jobs = [job._replace(others_at_start=others_at_start * GIB) for job in jobs]
    chosen = victim_of(FULL._replace(anonymous=100 * GIB), jobs)
    assert (chosen and chosen.key) == victim


def test_with_room_a_job_over_its_request_runs_on():
    assert victim_of(Memory(100 * GIB, GIB), jobs_of(over=(1, 99))) is None


def test_no_second_job_ends_while_the_first_is_freeing_its_memory():
    assert victim_of(FULL, [*jobs_of(over=(1, 2)), JobMemory("dying", GIB, 0, is_exiting=True)]) is None


sizes = st.integers(0, 30 * GIB)
job_lists = st.lists(st.tuples(sizes, sizes, st.floats(0, 1)), min_size=1, max_size=6).map(
    lambda rows: [JobMemory(str(key), a, used, int(used * part)) for key, (a, used, part) in enumerate(rows)]
)


@given(job_lists)
def test_a_job_within_its_request_is_never_chosen(jobs):
    victim = victim_of(FULL, jobs)
    assert victim is None or victim.used > victim.requested
    assert victim or all(job.used <= job.requested for job in jobs if job.requested)


@given(job_lists, sizes)
def test_the_kernel_ranks_every_job_over_its_request_above_every_job_within(jobs, available):
    share = default_share(FULL, 100 * GIB, jobs)
    level, offsets = kernel_ranking(Memory(100 * GIB, available), jobs, share)
    for job, offset in zip(jobs, offsets, strict=True):
        assert (job.largest_process + offset > level) == (job.used > (job.requested or share))
    assert level <= max(job.largest_process for job in jobs) + available


def test_a_job_always_ranks_above_the_daemons_as_far_as_the_scale_allows():
    assert oom.adjustment(0, 0, 1000 * GIB) == 1
    assert oom.adjustment(-997, 500 * GIB, 1000 * GIB) == -496
    assert oom.adjustment(990, 500 * GIB, 1000 * GIB) == 1000


def meminfo(available, swap=0):
    sizes = {"MemTotal": 64, "MemAvailable": available, "SwapFree": swap, "AnonPages": 40}
    return {"proc/meminfo": "".join(f"{name}:  {gib << 20} kB\n" for name, gib in sizes.items())}


POD = {
    "proc/self/cgroup": "0::/pod/main\n",
    "sys/fs/cgroup/pod/main/memory.max": "max\n",
    "sys/fs/cgroup/pod/memory.max": f"{8 * GIB}\n",
    "sys/fs/cgroup/pod/memory.current": f"{8 * GIB}\n",
    "sys/fs/cgroup/pod/memory.stat": (
        f"anon {3 * GIB}\nfile {5 * GIB}\nshmem {2 * GIB}\nanon_thp {GIB}\n"
        f"active_anon {GIB}\ninactive_file {GIB}\nactive_file {2 * GIB}\n"
    ),
}
DOCKER_V1 = {
    "proc/self/cgroup": "4:memory:/docker/abc\n0::/\n",
    "sys/fs/cgroup/memory/memory.limit_in_bytes": f"{8 * GIB}\n",
    "sys/fs/cgroup/memory/memory.usage_in_bytes": f"{7 * GIB}\n",
    "sys/fs/cgroup/memory/memory.stat": (
        f"rss 5\ninactive_file 5\ntotal_rss {6 * GIB}\ntotal_rss_huge {GIB}\n"
        f"total_inactive_file {GIB}\ntotal_active_file 0\n"
    ),
}
V1_SWAP = {
    "sys/fs/cgroup/memory/memory.memsw.limit_in_bytes": f"{9 * GIB}\n",
    "sys/fs/cgroup/memory/memory.memsw.usage_in_bytes": f"{7 * GIB}\n",
}


@pytest.mark.parametrize(
    ("files", "total", "available"),
    [
        (meminfo(10, swap=2), 64, 12),
        (meminfo(10) | POD, 8, 3),
        (meminfo(1) | POD, 64, 1),
        (meminfo(10, swap=2) | POD, 8, 5),
        (meminfo(10, swap=2) | POD | {"sys/fs/cgroup/pod/memory.swap.max": "0\n"}, 8, 3),
        (meminfo(10) | POD | {"sys/fs/cgroup/pod/memory.high": f"{7 * GIB}\n"}, 7, 2),
        (meminfo(10) | DOCKER_V1, 8, 2),
        (meminfo(10, swap=4) | DOCKER_V1 | V1_SWAP, 8, 3),
    ],
)
def test_the_tightest_limit_counts_and_page_cache_and_swap_are_room(tmp_path, files, total, available):
    assert Limits(str(write_files(tmp_path, files))).tightest()[:2] == (total * GIB, available * GIB)


@pytest.mark.parametrize(("cgroup", "anonymous"), [({}, 40), (POD, 3), (DOCKER_V1, 6)])
def test_what_processes_hold_is_read_for_the_tightest_limit(tmp_path, cgroup, anonymous):
    assert Limits(str(write_files(tmp_path, meminfo(10) | cgroup))).tightest().anonymous == anonymous * GIB
