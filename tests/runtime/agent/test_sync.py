"""What sending a version does to the nodes, while no job runs."""

import os
import shutil
import sqlite3
import tracemalloc
from contextlib import closing
from pathlib import Path

import pytest

from skyiac.client.agent import Bind
from skyiac.client.versions import Source
from skyiac.errors import SkyiacError
from skyiac.filetree.tree import FileTree
from tests.support.files import read_files, write_files
from tests.support.waiting import eventually


@pytest.fixture
def cluster(start):
    return start()


def test_content_modes_links_and_odd_names_reach_every_node_and_are_sent_once(start, tmp_path):
    files = {"run.sh": "true", "a b/$(c)\n'é": "x" * 2_600_000, "empty": None, "out": Path("/nowhere"), "zero": ""}
    files |= {f"data/{number % 3}/{number}": str(number) for number in range(1100)} | {"data.txt": "between"}
    sent = []
    for cluster in (start(root=tmp_path / "one"), start(3, root=tmp_path / "three")):
        (write_files(cluster.root / "source", files) / "run.sh").chmod(0o750)
        sent.append(cluster.send().bytes_sent)
    assert sent[0] == sent[1]
    for rank in range(3):
        assert read_files(cluster.workdir(rank)) == files
        assert (cluster.workdir(rank) / "run.sh").stat().st_mode & 0o777 == 0o750


def test_only_new_content_is_sent(cluster):
    files = {"a": "1" * 50_000, "d/b": "2" * 50_000}
    first = cluster.send(files)
    shutil.rmtree(cluster.root / "source")
    assert cluster.send(files).version == first.version
    (cluster.root / "source/a").chmod(0o700)
    (cluster.root / "source/d").rename(cluster.root / "source/e")
    assert cluster.send().bytes_sent < 2000
    assert read_files(cluster.workdir()) == {"a": files["a"], "e/b": files["d/b"]}
    assert (cluster.workdir() / "a").stat().st_mode & 0o777 == 0o700


def test_a_large_file_is_streamed(cluster):
    with open(write_files(cluster.root / "source", {}) / "big", "wb") as file:
        file.truncate(64 << 20)
    tracemalloc.start()
    try:
        cluster.send()
        assert tracemalloc.get_traced_memory()[1] < 8 << 20
    finally:
        tracemalloc.stop()
    assert (cluster.workdir() / "big").stat().st_size == 64 << 20


def test_a_new_worker_and_a_wiped_node_get_the_files_from_the_head(start):
    cluster = start(2)
    worker = cluster.nodes.pop()
    cluster.install()
    cluster.send({"a": "one"}, mounts={"~/b": "source/a"})
    shutil.rmtree(cluster.root / "source")
    cluster.kill("agent", "supervisor")
    shutil.rmtree(cluster.nodes[0].home)
    cluster.nodes.append(worker)
    cluster.install()
    assert cluster.output("echo $(cat a ~/b)", num_nodes=2).count("oneone") == 2


def test_a_mount_wins_over_the_workdir_for_as_long_as_it_is_there(cluster):
    write_files(cluster.root, {"prod.json": "prod", "extra/b": "mount"})
    mounts = {"config.json": "prod.json", "~/sky_workdir/d": "extra"}
    cluster.send({"config.json": "dev", "d/a": "own", "d/b": "own"}, mounts=mounts)
    write_files(cluster.root / "source", {"config.json": "edited", "d/b": "edited"})
    cluster.sender.send_workdir(FileTree(cluster.root / "source", workdir=True))
    assert read_files(cluster.workdir()) == {"config.json": "prod", "d/a": "own", "d/b": "mount"}
    assert cluster.send().notes == ()
    assert read_files(cluster.workdir()) == read_files(cluster.root / "source")


def test_a_download_wins_over_the_workdir(cluster):
    write_files(cluster.workdir(), {"data.csv": "downloaded"})
    cluster.send({"data.csv": "sample"}, fetched=["data.csv"])
    assert read_files(cluster.workdir()) == {"data.csv": "downloaded"}


def test_a_mount_reaches_a_volume_that_is_linked_into_the_workdir(cluster):
    write_files(cluster.workdir(), {"data": write_files(cluster.root / "volume", {})})
    cluster.send({"a": "one"}, mounts={"data/b": "source/a"})
    assert read_files(cluster.root / "volume") == {"b": "one"}


def test_a_bind_mounted_path_is_written_at_its_source_and_never_on_the_machine(start, tmp_path):
    cluster = start(node={"binds": {f"{tmp_path}/app": Bind(str(write_files(tmp_path / "backing", {})))}})
    cluster.send({"a": "one"}, mounts={f"{tmp_path}/app/conf": "source/a"})
    assert read_files(tmp_path / "backing") == {"conf": "one"}
    cluster.install(nodes=[cluster.settings.nodes[0].__class__(cpus=1, memory_gib=1, devices=[])])
    assert cluster.output("cat a").endswith("one")
    assert not (tmp_path / "app").exists()
    with pytest.raises(SkyiacError, match="not part of the local node"):
        cluster.send(mounts={f"{tmp_path}/app": "source/a"})


def test_a_conflict_is_reported_with_the_paths_of_both_files(cluster):
    cluster.send()
    cluster.output("echo newer > last.pt")
    (note,) = cluster.send({"last.pt": "older"}).notes
    assert "kept as ~/sky_workdir/last.pt.conflict-1" in note
    assert read_files(cluster.workdir()) == {"last.pt": "older", "last.pt.conflict-1": "newer\n"}
    (cluster.root / "source/last.pt").unlink()
    cluster.send()
    assert read_files(cluster.workdir()) == {"last.pt": "newer\n"}


def test_the_same_version_brings_back_what_the_node_lost(cluster):
    cluster.send({"d/a": "one"})
    shutil.rmtree(cluster.workdir() / "d")
    cluster.send()
    assert read_files(cluster.workdir()) == {"d/a": "one"}


def test_a_failure_on_a_node_names_the_node_and_the_path(start):
    cluster = start(2)
    write_files(Path(cluster.nodes[1].home), {"file": ""})
    with pytest.raises(SkyiacError, match=r"on node 1 \(127\.0\.0\.2\): .*file/below: Not a directory"):
        cluster.send({"a": "x"}, mounts={"~/file/below": "source"})
    job = cluster.run(num_nodes=2)
    assert (job.status, "Not a directory" in job.details) == ("FAILED", True)


def test_a_file_that_changes_after_its_preview_is_not_sent(cluster):
    tree = FileTree(write_files(cluster.root / "source", {"a": "one"}), workdir=True)
    source = Source(tree, "~/sky_workdir", tree.digest())
    write_files(cluster.root / "source", {"a": "two"})
    with pytest.raises(SkyiacError, match="source/a has changed"):
        cluster.sender.send_task([source])
    assert read_files(cluster.workdir()) == {}
    cluster.send({"a": "one"})
    assert read_files(cluster.workdir()) == {"a": "one"}


@pytest.mark.parametrize("damage", ["row", "large", "database"])
@pytest.mark.full
def test_a_damaged_store_runs_nothing_wrong_and_is_repaired_by_sending_again(cluster, damage):
    files, store = {"small": "one", "large": "x" * 300_000}, Path(cluster.nodes[0].agent_dir, "files")
    cluster.send(files)
    if damage == "row":
        with closing(sqlite3.connect(store / "small.db")) as database, database:
            database.execute("UPDATE objects SET content = ? WHERE content = ?", (b"two", b"one"))
    else:
        next(store.glob("large/*" if damage == "large" else "small.db")).write_bytes(b"garbage" * 1000)
    shutil.rmtree(cluster.workdir())
    with pytest.raises(SkyiacError, match=r"damaged"):
        cluster.send()
    cluster.send()
    assert read_files(cluster.workdir()) == files


@pytest.mark.full
def test_versions_that_no_job_or_retry_needs_are_collected(start):
    cluster = start()
    store, gate = Path(cluster.nodes[0].agent_dir, "files"), cluster.gate()
    cluster.submit(gate.wait, cpus=2)
    jobs = [cluster.submit("head -c 1 a", version=cluster.send({"a": name * 300_000}).version) for name in "123456"]
    assert len(os.listdir(store / "large")) == 6
    cluster.client.cancel(jobs[:1])
    gate.open()
    assert [cluster.ended(job) and cluster.log(job) for job in jobs[1:]] == list("23456")
    eventually(lambda: len(os.listdir(store / "large")) == len(os.listdir(store / "versions")) == 1 + 3)
    assert cluster.log(cluster.ended(*cluster.client.retry(jobs[:1])).id) == "1"
