"""Compares the queue with other queues, and a long one with a short one. docs/benchmarks/queue.md has the method."""

from benchmarks.job_queue import scale, speed, usage


def measure(scratch):
    for part in (speed.throughput, speed.latency, scale.long_queue, scale.large_graph, usage.sampling):
        (directory := scratch / part.__name__).mkdir()
        yield from part(directory)
