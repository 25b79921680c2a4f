"""Hashes of files. That of a large one is remembered, or every preview would read a whole dataset."""

import hashlib
import os
import time
from contextlib import suppress

from skyiac.home import skyiac_home, write_private

_SAVED_PLAN = b'{\n  "skyiac_plan":'
_CHUNK = 1 << 20
_LARGE = 16 << 20
_SETTLED_NS = 3 * 10**9  # Within one tick of a coarse clock, a file can change and keep its times.


def hash_unless_plan(path: str, size: int) -> bytes:
    """In hex digits. Empty for a saved plan."""
    if size < _LARGE:
        return _read(path)
    status = os.stat(path)
    stamp = b"1 %d %d %d %d " % (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    note = skyiac_home() / "cache" / "hashes" / hashlib.sha256(os.fsencode(path)).hexdigest()
    with suppress(OSError):
        if (known := note.read_bytes()).startswith(stamp):
            return known.removeprefix(stamp)
    is_settled = time.time_ns() - status.st_ctime_ns > _SETTLED_NS
    found = _read(path)
    if is_settled:
        with suppress(OSError):
            write_private(note, stamp + found)
    return found


def _read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        chunk = file.read(_CHUNK)
        if chunk.startswith(_SAVED_PLAN):
            return b""
        content = hashlib.sha256(chunk)
        while chunk := file.read(_CHUNK):
            content.update(chunk)
    return content.hexdigest().encode()
