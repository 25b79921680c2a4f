"""Files in the store: by content, encrypted, and collected while others write."""

import hashlib
import json
import os
import stat
import time

import pytest

from skyiac.errors import SkyiacError
from skyiac.home import write_private
from skyiac.state import encryption
from skyiac.state.archive import archive as archive_module
from skyiac.state.archive import garbage
from skyiac.state.archive.archive import Archive
from skyiac.state.archive.layout import list_sets
from skyiac.state.archive.manifest import File, Manifest
from skyiac.state.backend import Backend
from skyiac.state.context import OperationContext
from skyiac.state.encryption import Keyring
from skyiac.state.objects import DirectoryStore
from skyiac.state.store import Store
from tests.support.vault import key_service


def archive_in(directory, objects=None, **backend):
    store = Store(Backend(f"file://{directory}", **backend), OperationContext())
    return Archive(Keyring(store, objects or DirectoryStore(directory / "store")))


def put(archive, owner, contents, name="code"):
    """Returns the paths that had to be read."""
    files = [File(path, stat.S_IFREG, hashlib.sha256(data).hexdigest(), len(data)) for path, data in contents.items()]
    asked = []

    def read(wanted):
        asked.extend(file.path for file in wanted)
        return ([contents[file.path]] for file in wanted)

    archive.put(owner, name, Manifest({"files": files}, {}), read)
    return asked


def get(archive, owner, name="code"):
    _, contents = archive.open(archive.find(owner, name))
    return {file.path: b"".join(chunks) for _, file, chunks in contents}


def remove(archive, owner, owners=()):
    sets = [each for each in list_sets(archive.objects) if each.owner == owner]
    garbage.remove_sets(archive.objects, sets, lambda: owners, OperationContext())


def test_an_edit_stores_one_pack_and_another_cluster_none(tmp_path):
    archive, files = archive_in(tmp_path), {f"src/{number}.py": b"%d" % number for number in range(3000)}
    assert len(put(archive, "one", files)) == 3000

    assert put(archive, "two", files) == []
    edited = files | {"src/7.py": b"edited", "src/empty": b""}
    assert len(put(archive, "three", edited)) < 2000
    assert (get(archive, "two"), get(archive, "three")) == (files, edited)


@pytest.mark.parametrize("size", [0, 1023, 1024, 1025, 4096])
def test_a_pack_is_cut_into_parts(tmp_path, monkeypatch, size):
    monkeypatch.setattr(archive_module, "_PART_SIZE", 1024)
    archive, files = archive_in(tmp_path), {"weights": os.urandom(size)}

    put(archive, "one", files)

    assert get(archive, "one") == files
    assert max(archive.objects.sizes("files").values()) < 1100


def test_the_store_shows_no_content_and_no_path(tmp_path):
    put(archive_in(tmp_path), "one", {"aws/credentials": b"hunter2"})

    stored = b"".join(path.name.encode() + path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert not any(
        word in stored for word in (b"hunter2", b"credentials", hashlib.sha256(b"hunter2").hexdigest().encode())
    )


def test_only_the_same_passphrase_opens_it_on_another_machine(tmp_path, monkeypatch):
    monkeypatch.setattr(encryption, "ITERATIONS", 10)
    monkeypatch.setenv("PULUMI_CONFIG_PASSPHRASE", "ours")
    put(archive_in(tmp_path), "one", {"a": b"1"})
    monkeypatch.setenv("SKYIAC_HOME", str(tmp_path / "other"))
    assert get(archive_in(tmp_path), "one") == {"a": b"1"}

    monkeypatch.setenv("PULUMI_CONFIG_PASSPHRASE", "theirs")
    archive = archive_in(tmp_path)
    with pytest.raises(SkyiacError, match="passphrase does not open"):
        archive.open(*list_sets(archive.objects))
    assert archive.find("one", "code") is None
    assert (put(archive, "one", {"a": b"1"}), get(archive, "one")) == (["a"], {"a": b"1"})


@pytest.mark.parametrize("place", ["environment", "file"])
def test_nothing_lets_a_chosen_passphrase_be_guessed_quickly(tmp_path, monkeypatch, place):
    monkeypatch.setattr(encryption, "ITERATIONS", 10)
    monkeypatch.setenv("SKYIAC_HOME", str(home := tmp_path / "chosen"))
    if place == "file":
        write_private(home / "passphrase", b"hunter2")
    else:
        monkeypatch.setenv("PULUMI_CONFIG_PASSPHRASE", "hunter2")

    key = archive_in(tmp_path).keys.current()

    assert json.loads((tmp_path / "store/keys" / key.id).read_bytes())["iterations"] == 10
    assert list(home.rglob(key.id)) == []


def test_a_file_that_proves_wrong_leaves_no_pack(tmp_path, monkeypatch):
    def changed():
        yield bytes(4096)
        raise SkyiacError("files-changed", "it has changed")

    monkeypatch.setattr(archive_module, "_PART_SIZE", 1024)
    archive, manifest = archive_in(tmp_path), Manifest({"files": [File("a", stat.S_IFREG, "hash", 4096)]}, {})
    with pytest.raises(SkyiacError, match="has changed"):
        archive.put("one", "code", manifest, lambda _: iter([changed()]))

    assert (archive.find("one", "code"), archive.objects.names("files")) == (None, [])


def test_a_damaged_pack_is_refused_and_then_stored_again(tmp_path):
    archive = archive_in(tmp_path)
    put(archive, "one", {"a": b"1"})
    (file_set,) = list_sets(archive.objects)
    (pack,) = (path for path in (tmp_path / "store/files").iterdir() if file_set.manifest not in path.name)
    pack.write_bytes(pack.read_bytes()[:-1])

    with pytest.raises(SkyiacError, match="missing or damaged"):
        get(archive, "one")
    assert (put(archive, "one", {"a": b"1"}), get(archive, "one")) == (["a"], {"a": b"1"})


def test_a_pack_goes_with_the_last_set_that_names_it(tmp_path, monkeypatch):
    archive = archive_in(tmp_path)
    for owner in ("one", "two", "killed", "alive"):
        put(archive, owner, {"a": b"1"})
    remove(archive, "one")
    assert get(archive, "killed") == {"a": b"1"}

    later = time.time() + 2 * garbage.ABANDONED_AFTER_SECONDS
    monkeypatch.setattr(time, "time", lambda: later)
    remove(archive, "two", owners={"alive"})
    assert (archive.find("killed", "code"), get(archive, "alive")) == (None, {"a": b"1"})
    remove(archive, "alive")
    assert {path.parent.name for path in (tmp_path / "store").rglob("*") if path.is_file()} == {"keys"}


class Interrupted(DirectoryStore):
    """Runs `meanwhile` before its call number `at`."""

    def __init__(self, root, at, meanwhile):
        super().__init__(root)
        self.left, self._meanwhile = at, meanwhile

    def _explained(self, action):
        self.left -= 1
        if self.left == -1:
            self._meanwhile()
        return super()._explained(action)


@pytest.mark.parametrize("at", range(11))
@pytest.mark.parametrize("outer", ["collector", "writer"])
def test_a_writer_and_a_collector_may_meet_at_any_step(tmp_path, outer, at):
    steps = {"collector": lambda archive: remove(archive, "old"), "writer": lambda archive: put(archive, "new", files)}
    plain, files = archive_in(tmp_path), {"a": b"1"}
    put(plain, "old", files)
    first, (second,) = steps.pop(outer), steps.values()
    objects = Interrupted(tmp_path / "store", at, lambda: second(plain))

    first(archive_in(tmp_path, objects))
    if objects.left >= 0:
        second(plain)

    assert get(plain, "new") == files


@pytest.mark.full
def test_a_key_service_opens_it_on_another_machine(skyiac, tmp_path, monkeypatch):
    with key_service(monkeypatch):
        archive = archive_in(tmp_path, secrets_provider="hashivault://team")
        put(archive, "one", {"a": b"1"})
        secret = archive.keys.current().secret
        monkeypatch.setenv("SKYIAC_HOME", str(tmp_path / "other"))

        other = archive_in(tmp_path, secrets_provider="hashivault://team")
        assert (put(other, "two", {"a": b"1"}), get(other, "one")) == ([], {"a": b"1"})
    (wrapped,) = (tmp_path / "store/keys").iterdir()
    assert secret.hex() not in wrapped.read_text()
