"""Decides which job ends when memory runs out, and how the kernel is to rank jobs if it has to decide first. Pure."""

from __future__ import annotations

from typing import NamedTuple, Sequence

_MIB = 1 << 20


class Memory(NamedTuple):
    """The memory of the machine, or of a cgroup with a limit, in bytes."""

    total: int
    available: int
    """What is free or can be reclaimed, with free swap."""
    anonymous: int = 0
    """What all processes hold, without files or shared memory."""

    @property
    def margin(self) -> int:
        return min(max(self.total // 50, 16 * _MIB), 512 * _MIB)

    @property
    def headroom(self) -> int:
        """What can still be taken before there is pressure."""
        return self.available - self.margin


class JobMemory(NamedTuple):
    """One job's memory on one node, in bytes."""

    key: str
    requested: int
    """0 if it named none."""
    used: int
    largest_process: int = 0
    is_exiting: bool = False
    """Whether it is about to free memory, having been killed or having a process that is on its way out."""
    others_at_start: int = 0
    """What `held_by_others` was when it started."""


def held_by_others(memory: Memory, jobs: Sequence[JobMemory]) -> int:
    """The memory of programs that are no job of this node, such as a browser or another cluster's jobs."""
    return max(memory.anonymous - sum(job.used for job in jobs), 0)


def default_share(memory: Memory, offered: int, jobs: Sequence[JobMemory]) -> int:
    """What a job that named no memory may use under pressure: an equal part of what no job has reserved.

    It is never more than half, so that a job which starts next to it finds some. What other programs held before the
    jobs started is not there to share, but they cannot bring it down to where any small job would be over it.
    """
    reserved = sum(job.requested for job in jobs)
    unreserved = max(min(memory.total, offered) - reserved, 0)
    others = min([held_by_others(memory, jobs), *(job.others_at_start for job in jobs)])
    return min(unreserved, max(memory.total - others - reserved, unreserved // 4)) // max(len(jobs), 2)


def choose_victim(memory: Memory, jobs: Sequence[JobMemory], share: int) -> JobMemory | None:
    """The job to end: under pressure, the one that is furthest over its request.

    One within its request never is. Nor is one that has taken less beyond it than other programs have since it started:
    they are the cause, and would go on to take what it frees.
    """
    if memory.headroom > 0 or not jobs or any(job.is_exiting for job in jobs):
        return None
    worst = max(jobs, key=lambda job: job.used - (job.requested or share))
    taken_by_others = max(held_by_others(memory, jobs) - worst.others_at_start, 0)
    return worst if worst.used - (worst.requested or share) > taken_by_others else None


def kernel_ranking(memory: Memory, jobs: Sequence[JobMemory], share: int) -> tuple[int, list[int]]:
    """The score of a job that uses just what it may, and the bytes to add to the score of each job's processes.

    The kernel kills the process with the highest score, which is its size plus this offset. So each job's largest
    process is put at one level plus the job's excess. The level is the lowest that needs no negative offset: a higher
    one would have the kernel prefer a job within its request to somebody's runaway program.
    """
    # The size that the largest process has when its job reaches its request.
    sizes = [job.largest_process + (job.requested or share) - job.used for job in jobs]
    level = max((min(size, job.largest_process + memory.available) for job, size in zip(jobs, sizes)), default=0)
    return level, [max(level - size, 0) for size in sizes]
