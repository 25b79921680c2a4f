"""A head's files on a network filesystem, as one machine after another takes them over."""

import fcntl
import json
import os
from contextlib import closing

import pytest

from skyiac.runtime.directory import AgentDirectory
from skyiac.runtime.files.store import Store
from skyiac.runtime.head import repair
from skyiac.runtime.head.database import Database


@pytest.fixture
def next_machine(tmp_path, tmp_path_factory):
    (tmp_path / "agent").mkdir()

    def take_over():
        (tmp_path / "agent.placement").write_text(json.dumps({"local": str(tmp_path_factory.mktemp("local"))}))
        return AgentDirectory(str(tmp_path / "agent"))

    return take_over


def secrets_of(database):
    return dict(database.query("SELECT job_id, sealed FROM secrets"))


def test_secrets_go_with_the_queue_until_their_last_job_is_done_with_them(next_machine):
    with closing(Database(next_machine())) as database:
        for secrets in ({1: b"sweep", 2: b"sweep", 3: b"old"}, {3: b"new"}):
            database.store_secrets(secrets)
            database.append({"with_secrets": [(job_id,) for job_id in secrets]}, may_use_reserve=False)
        database.store_secrets({4: b"of a submission that failed"})
        database.append({"without_secrets": [(1,)]}, may_use_reserve=False)

    with closing(Database(directory := next_machine())) as database:
        assert secrets_of(database) == {2: b"sweep", 3: b"new"}
        assert (len(os.listdir(f"{directory.path}/secrets")), repair.warnings(directory)) == (2, [])
        database.append({"without_secrets": [(2,), (3,)]}, may_use_reserve=False)
        database.commit()
        assert os.listdir(f"{directory.path}/secrets") == []


def test_small_files_go_with_it_and_so_does_their_deletion(next_machine):
    with closing(Store(next_machine())) as store, store.locked(fcntl.LOCK_SH):
        for name in "ab":
            store.put_file(name, [name.encode()])
        store.commit()
    with closing(Store(next_machine())) as store:
        assert store.missing(["a", "b", "c"]) == ["c"]
        store.keep_only({"b"})

    with closing(Store(directory := next_machine())) as store:
        assert store.missing(["a", "b"]) == ["a"]
    assert sorted(os.listdir(directory.file_store)) == ["large", "small.db"]
