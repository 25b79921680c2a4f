"""A disk that is really full. It takes root to mount one."""

import subprocess

import pytest

from skyiac import SkyiacError
from tests.support.agents import running_cluster


@pytest.fixture
def small_disk(tmp_path):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", tmp_path], check=True)
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_a_job_that_fills_the_disk_can_be_cancelled_even_across_a_crash_and_the_queue_goes_on(small_disk):
    with running_cluster(small_disk) as cluster:
        filler, gate = cluster.file(), cluster.gate()
        hog = cluster.submit(f"echo on; {gate.wait}; cat /dev/zero >{filler}; echo full; yes", cpus=2)
        waiting = cluster.submit("echo ran")
        gate.open()
        cluster.until_printed(hog, "full")
        accepted = []

        def submit_until_refused():
            while True:
                accepted.append(cluster.submit())

        with pytest.raises(SkyiacError, match="cannot write its queue"):
            submit_until_refused()
        cluster.kill("agent")
        cluster.client.cancel([hog])
        assert cluster.ended(hog).status == "CANCELLED"

        filler.unlink()
        assert [(job.id, job.status) for job in cluster.client.wait()[1:]] == [
            (job_id, "SUCCEEDED") for job_id in (waiting, *accepted)
        ]
        assert cluster.log(waiting) == "ran\n"
