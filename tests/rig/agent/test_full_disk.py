"""A disk that is really full. It takes root to mount one."""

import subprocess
from pathlib import Path

import pytest

from skyiac import SkyiacError
from skyiac.client.install import probe
from tests.support.agents import running_cluster
from tests.support.webhooks import running_webhook


@pytest.fixture
def small_disk(tmp_path):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", tmp_path], check=True)
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_on_a_full_disk_jobs_end_and_are_cancelled_for_good_and_with_room_the_queue_goes_on(small_disk):
    with running_cluster(small_disk) as cluster:
        filler, gate = cluster.file(), cluster.gate()
        hog = cluster.submit(f"echo on; {gate.wait}; cat /dev/zero >{filler}; echo full; yes", cpus=2)
        waiting, unwanted = cluster.submit("echo ran"), cluster.submit()
        gate.open()
        cluster.until_printed(hog, "full")
        accepted = []

        def submit_until_refused():
            while True:
                accepted.append(cluster.submit(yaml="#" * 10_000))

        with pytest.raises(SkyiacError, match="cannot write its queue"):
            submit_until_refused()
        assert "no job starts until there is room" in cluster.client.warnings()[0]
        cluster.kill("agent")
        cluster.client.cancel([hog, unwanted])
        assert cluster.ended(hog).status == "CANCELLED"
        assert cluster.log(hog).endswith("bytes were dropped here, for the log's size limit or a full disk\n")
        cluster.kill("agent", "supervisor")
        assert probe(cluster.nodes[0]).jobs["CANCELLED"] == 2
        assert [job.status for job in cluster.client.jobs([hog, unwanted])] == ["CANCELLED"] * 2

        with pytest.raises(SkyiacError, match="No space left") as refusal:
            cluster.install(backoff=1)
        assert "free some space" in refusal.value.hint
        with cluster.agent_held_down():
            for path in Path(cluster.nodes[0].agent_dir).glob("queue.db*"):
                path.rename(cluster.file())
        with pytest.raises(SkyiacError, match=r"does not start: .* is on a full disk"):
            cluster.client.jobs()

        filler.unlink()
        ids = [waiting, *accepted]
        assert [(job.status, job.attempts) for job in cluster.client.wait(ids)] == [("SUCCEEDED", 1)] * len(ids)
        assert (cluster.log(waiting), cluster.run().id) == ("ran\n", len(ids) + 3)
        assert not any("room" in warning for warning in cluster.client.warnings())
        assert "queue.db is damaged" in cluster.take_complaints()


@pytest.mark.full
def test_a_job_that_fills_the_disk_is_still_told_of(small_disk):
    with running_webhook() as webhook, running_cluster(small_disk) as cluster:
        filler = cluster.file()
        cluster.submit(f"cat /dev/zero >{filler}", secrets={"SKYIAC_NOTIFY_URL": webhook.url})
        assert webhook.await_messages(1)[0]["event"] == "failed"
        filler.unlink()
