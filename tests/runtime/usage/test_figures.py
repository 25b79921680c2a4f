"""From readings to a task's figures, a job's totals and its series."""

import pytest

from skyiac.runtime.usage import gpus, series
from skyiac.runtime.usage.gpus import Reading
from skyiac.runtime.usage.nvml import Gpu
from skyiac.runtime.usage.procfs import ProcessUsage
from skyiac.runtime.usage.series import MAX_POINTS, Point, Series
from skyiac.runtime.usage.task_usage import TaskUsage
from skyiac.runtime.usage.totals import job_usage

MIB = 1 << 20


def task(**changes):
    plain = {"key": "1/1.run.0", "started": 100, "cpu_seconds": 0, "requested": 0, "is_killed": False, "totals": {}}
    return TaskUsage(plain | {"devices": ["0", "GPU-bb"], "shares_device": False, "idle_below": 10} | changes)


def reading(at, first, second):
    return Reading(at, [Gpu("0", "GPU-aaaa", first, MIB, 0, {}), Gpu("1", "GPU-bbbb", second, 2 * MIB, 0, {})])


def test_nvidia_smis_phrases_and_errors_are_no_figures():
    listing = """\
0, GPU-aaaa, 97, 70000, 81559
1, GPU-bbbb, [N/A], [Insufficient Permissions], [Not Supported]
Unable to determine the device handle for GPU0000:3B:00.0: Unknown Error
"""
    assert gpus.parse(listing, "GPU-aaaa, 4339, 480\nGPU-bbbb, 4339, [N/A]\n") == [
        ("0", "GPU-aaaa", 97, 70000 * MIB, 81559 * MIB, {4339: 480 * MIB}),
        ("1", "GPU-bbbb", None, None, None, {}),
    ]
    assert gpus.parse("Failed to initialize NVML: Driver/library version mismatch\n", "") == []


@pytest.mark.parametrize(
    ("third", "idle_seconds"),
    [
        (reading(103, 9, 0), 4),
        (reading(103, 0, 10), 1),
        (reading(103, 0, None), 1),
        (Reading(103, []), 1),
        (None, 1),
    ],
    ids=["idle", "one busy", "one unknown", "no GPUs listed", "no reading"],
)
def test_idle_time_counts_only_while_every_gpu_is_known_to_be_idle(third, idle_seconds):
    usage = task()
    for each in (reading(101, 0, 0), reading(102, 0, 0), third, reading(104, 0, 0), reading(105, 0, 0)):
        usage.update_gpus(each, 15)
    assert usage.now["gpu_idle_seconds"] == idle_seconds


def test_a_gap_in_the_readings_and_a_reading_from_before_the_start_are_no_idle_time():
    usage = task()
    usage.update_gpus(reading(99, 0, 0), 15)
    assert usage.now["gpu_utilization"] is None
    usage.update_gpus(reading(101, 0, 0), 15)
    usage.update_gpus(reading(200, 0, 0), 15)
    assert usage.now["gpu_idle_seconds"] == 0


def test_utilization_is_a_mean_over_time_gpus_ranks_and_attempts():
    usage = task()
    for each in (reading(101, 100, 100), reading(101, 100, 100), reading(104, 40, 0)):
        usage.update_gpus(each, 15)
    first = job_usage(None, [usage.totals])
    assert (first["gpu_utilization"], first["peak_gpu_memory_bytes"]) == (40, 3 * MIB)
    assert job_usage(first, [{"gpu_seconds": 4, "gpu_busy_seconds": 4}] * 2)["gpu_utilization"] == 70


def test_times_add_up_and_peaks_do_so_only_over_ranks():
    first = job_usage(None, [{"cpu_seconds": 1, "peak_memory_bytes": 10}, {"cpu_seconds": 2, "peak_memory_bytes": 20}])
    second = job_usage(first, [{"cpu_seconds": 4, "peak_memory_bytes": 25}, {"peak_memory_bytes": None}])
    assert second == {"cpu_seconds": 7, "peak_memory_bytes": 30}


@pytest.mark.parametrize(
    ("seen", "total"), [([10, 2, 12, 13], 13), ([10, 2, 3, 4, 5], 12)], ids=["waited for", "never waited for"]
)
def test_the_cpu_time_of_a_child_that_ends_is_neither_lost_nor_doubled(seen, total):
    usage = task()
    for second, cpu_seconds in enumerate(seen, 101):
        usage.processes = [ProcessUsage(2, 1, cpu_seconds)]
        usage.update_cpu(second)
    assert (usage.totals["cpu_seconds"], usage.now["cpus"]) == (total, 1)


def test_without_proportional_sizes_forks_and_shared_memory_count_once():
    usage = task()
    workers = [ProcessUsage(pid, 2, anonymous=1010 * MIB, shared=50 * MIB, is_fork=True) for pid in range(3, 11)]
    usage.processes = [ProcessUsage(2, 1, anonymous=1000 * MIB, files=9000 * MIB, shared=50 * MIB), *workers]
    assert usage.update_memory(None).used == 1130 * MIB


def test_a_series_stays_bounded_and_keeps_its_span_its_means_and_its_peaks(tmp_path):
    path = str(tmp_path / "usage/1")
    for start in range(0, 20_000, 5000):
        writer = Series(path)  # As after a restart of the agent.
        for step in range(start, start + 5000):
            writer.add(Point(2 * step + 2, 2, step % 2, 999 if step == 77 else 1, None, None))
    points = series.read(path)
    assert MAX_POINTS / 2 <= len(points) <= MAX_POINTS
    assert sum(point.seconds for point in points) == pytest.approx(40_000, rel=0.03)
    assert max(point.seconds for point in points) < 40_000 / 50
    assert all(point.cpus == pytest.approx(0.5, abs=0.02) and point.gpu_utilization is None for point in points)
    assert max(point.memory_bytes for point in points) == 999


def test_half_a_point_is_dropped_and_the_series_goes_on(tmp_path):
    path = tmp_path / "1"
    Series(str(path)).add(Point(1, 2, 3, 4, 5, 6))
    path.write_bytes(path.read_bytes() + b"half")
    Series(str(path)).add(Point(3, 2, 3, 4, 5, 6))
    assert [point.at for point in series.read(str(path))] == [1, 3]
