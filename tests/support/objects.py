"""What every kind of store beside a backend does."""

import io


def check_store(store):
    large = bytes(range(256)) * 24_000  # Above the size from which a bucket takes an object in parts.
    assert (store.names("things"), store.get("things/a@1"), store.get("things/a@1", 0, 4)) == ([], None, None)
    for key, content in {"things/a@1": b"old", "things/large": large, "things-too/b": b""}.items():
        store.put(key, io.BytesIO(content))
    store.put("things/a@1", io.BytesIO(b"newer"))

    assert store.sizes("things") == {"a@1": 5, "large": len(large)}
    assert (store.get("things/a@1"), store.get("things/large", 5_999_999, 3)) == (b"newer", large[5_999_999:][:3])
    for _ in range(2):
        store.delete("things/large")
    assert store.names("things") == ["a@1"]
