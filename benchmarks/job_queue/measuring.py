import time

import psutil


def timed(action, *arguments):
    start = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - start


def daemons_of(cluster, rank=0):
    return [psutil.Process(cluster.pid(daemon, rank)) for daemon in ("agent", "supervisor")]


def megabytes(processes):
    """The sum of the resident sets, in which shared pages count twice."""
    return sum(process.memory_info().rss for process in processes) / 1e6
