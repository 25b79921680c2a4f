"""Copies to and from the nodes of jobs."""

import pytest

from skyiac.client.client import Client
from skyiac.errors import SkyiacError
from tests.support.files import read_files, write_files

_WRITE = "mkdir -p out/$N; echo $N | tee out/$N/score > out/last; echo same > out/config"


def client_of(cluster):
    return Client(cluster.nodes[0], nodes=cluster.nodes)


def test_results_come_from_every_node_of_the_jobs_and_none_replaces_another(start, tmp_path):
    cluster = start(3)
    gate = cluster.gate()
    ids = [cluster.submit(f"{_WRITE}; echo done; {gate.wait}", cpus=2, envs={"N": name}) for name in "abc"]
    waiting = cluster.submit("true", cpus=2)
    for job_id in ids:
        cluster.until_printed(job_id, "done")
    names = {cluster.client.job(job_id).nodes[0]: f"{name}\n" for job_id, name in zip(ids, "abc", strict=True)}

    with client_of(cluster) as client:
        with pytest.raises(SkyiacError, match="job 4 has not started"):
            client.download("out", tmp_path / "none", jobs=[waiting])
        client.download("out/*/score", tmp_path / "scores", jobs=[*ids[1:], waiting])
        gate.open()
        client.wait()
        renamed = client.download("out", tmp_path / "all", jobs=ids)
        client.download("out/last", tmp_path / "one/file", jobs=ids)
        with pytest.raises(SkyiacError, match=r"nothing matches \*.pt on nodes 0, 1, 2"):
            client.download("*.pt", tmp_path / "none", jobs=ids)

    assert read_files(tmp_path / "scores") == {"b/score": "b\n", "c/score": "c\n"}
    versions = {"last": names[0], "last.node-1": names[1], "last.node-2": names[2]}
    assert read_files(tmp_path / "all") == {**{f"{n}/score": f"{n}\n" for n in "abc"}, "config": "same\n", **versions}
    assert renamed == [f"{tmp_path}/all/last.node-1", f"{tmp_path}/all/last.node-2"]
    assert read_files(tmp_path / "one") == {name.replace("last", "file"): text for name, text in versions.items()}
    assert not (tmp_path / "none").exists()


def test_a_rank_is_the_jobs_own(start, tmp_path):
    cluster = start(3)
    cluster.until(cluster.submit("sleep 1000", cpus=2), "RUNNING")
    job = cluster.run("echo $SKYPILOT_NODE_RANK > rank", num_nodes=2)
    with client_of(cluster) as client:
        client.download("rank", tmp_path / "fetched", jobs=[job.id], rank=1)
        with pytest.raises(SkyiacError, match="job 2 has no rank 2"):
            client.download("rank", tmp_path / "fetched", jobs=[job.id], rank=2)
    assert (list(job.nodes), (tmp_path / "fetched").read_text()) == ([1, 2], "1\n")


def test_a_running_job_is_reached_in_its_own_directory(start, tmp_path):
    cluster = start()
    script = "cp model {0}.txt; echo started; until [ -e stop ]; do sleep 0.02; done"
    ids = []
    for version in ("old", "new"):
        cluster.send({"model": version})
        ids.append(cluster.submit(script.format(version)))
        cluster.until_printed(ids[-1], "started")

    with client_of(cluster) as client:
        client.download("model", tmp_path / "own", jobs=ids[1:])
        client.download("mod*", tmp_path / "both", jobs=ids)
        client.download("*.txt", tmp_path / "any")
        client.upload(write_files(tmp_path / "local", {"stop": ""}) / "stop", "", jobs=ids[1:])
        assert cluster.ended(ids[1]).status == "SUCCEEDED"

    assert (tmp_path / "own").read_text() == "new"
    assert read_files(tmp_path / "both") == {"model": "old", "model.job-2": "new"}
    assert read_files(tmp_path / "any") == {"old.txt": "old", "new.txt": "new"}
