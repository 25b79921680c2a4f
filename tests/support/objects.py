"""What every kind of store beside a backend does."""

import io
from concurrent.futures import ThreadPoolExecutor

from skyiac.state import documents


def check_store(store):
    large = bytes(range(256)) * 24_000  # Above the size from which a bucket takes an object in parts.
    assert (store.names("things"), store.get("things/a@1"), store.get("things/a@1", 0, 4)) == ([], None, None)
    for key, content in {"things/a@1": b"old", "things/large": large, "things-too/b": b""}.items():
        store.put(key, io.BytesIO(content))
    store.put("things/a@1", io.BytesIO(b"newer"))

    assert store.sizes("things") == {"a@1": 5, "large": len(large)}
    assert (store.get("things/a@1"), store.get("things/large", 5_999_999, 3)) == (b"newer", large[5_999_999:][:3])
    store.put("tree/a/b/c", io.BytesIO(b""))
    assert (store.walk("tree"), store.walk("tre")) == (["tree/a/b/c"], [])
    for _ in range(2):
        store.delete("things/large")
    assert store.names("things") == ["a@1"]
    _check_conditional_writes(store)


def _check_conditional_writes(store):
    assert store.get_versioned("notes/one") is None
    assert [store.put_if_unchanged("notes/one", content, None) for content in (b"first", b"second")] == [True, False]
    seen = store.get_versioned("notes/one")
    assert [store.put_if_unchanged("notes/one", content, seen) for content in (b"third", b"fourth")] == [True, False]
    assert (seen.content, store.get("notes/one"), store.names("notes")) == (b"first", b"third", ["one"])

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda name: documents.update(store, "notes/one", lambda old: old | {name: 1}), "abcdefgh"))
    assert documents.read(store, "notes/one") == dict.fromkeys("abcdefgh", 1)
