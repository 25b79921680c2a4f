import pytest

from skyiac.client.jobs import JobSpec
from skyiac.client.observer import Observer
from skyiac.errors import SkyiacError
from tests.support.agents import running_cluster


@pytest.fixture
def cluster(tmp_path):
    with running_cluster(tmp_path, gpus=2) as cluster, Observer(cluster.nodes[0], "test") as cluster.observer:
        yield cluster


def ids_of(page):
    return [job.id for job in page.jobs], page.total


def test_pages_show_running_then_waiting_jobs_and_ended_jobs_latest_first(cluster):
    cluster.run()
    cluster.run("false")
    holder = cluster.submit(cluster.gate().wait, accelerator_count=2, priority=900)
    cluster.until(holder, "RUNNING")
    cluster.client.submit_many([JobSpec("true", accelerator_count=1, priority=each) for each in (500, 100, 500, 0)])

    assert ids_of(cluster.observer.page(ended=False, offset=0, limit=3)) == ([3, 7, 5], 5)
    assert ids_of(cluster.observer.page(ended=False, offset=3, limit=3)) == ([4, 6], 5)
    assert ids_of(cluster.observer.page(ended=False, offset=6, limit=3)) == ([], 5)
    assert ids_of(cluster.observer.page(ended=True, offset=0, limit=3)) == ([2, 1], 2)


def test_each_attempts_devices_are_remembered_over_a_restart(cluster):
    cluster.run()
    victim = cluster.submit(cluster.gate().wait, accelerator_count=2, preemptible=True)
    cluster.until(victim, "RUNNING")
    urgent = cluster.run("echo $CUDA_VISIBLE_DEVICES", accelerator_count=0.5, priority=0)
    cluster.until(victim, "RUNNING")
    cluster.kill("agent")

    holdings = sorted(cluster.observer.holdings(3600)["holdings"], key=lambda each: each["started_at"])

    assert [(each["job"], each["attempt"], each["devices"], each["share"], each["verdict"]) for each in holdings] == [
        (victim, 1, [[0, "0"], [0, "1"]], 1, "eviction"),
        (urgent.id, 1, [[0, cluster.log(urgent.id).strip()]], 0.5, "success"),
        (victim, 2, [[0, "0"], [0, "1"]], 1, None),
    ]
    assert holdings[0]["ended_at"] <= holdings[1]["started_at"] < holdings[1]["ended_at"] <= holdings[2]["started_at"]
    assert [each["ended_at"] for each in cluster.observer.holdings(0)["holdings"]] == [None]


def test_closing_the_client_stops_following_a_log(cluster):
    pieces = cluster.observer.logs(cluster.submit(f"echo started; {cluster.gate().wait}"))
    assert next(pieces) == b"started\n"
    cluster.observer.close()
    with pytest.raises(SkyiacError, match="was closed"):
        next(pieces)
