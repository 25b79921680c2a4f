"""Files as a stream of frames: a message for each, and after a regular file's message its content."""

from __future__ import annotations

import json
import os
import stat

TYPE_CHECKING = False  # Importing `typing` would add a third to the time of a small copy.
if TYPE_CHECKING:
    from io import BufferedIOBase
    from typing import Any, Iterable, Iterator

CHUNK = 1 << 18
_PAGE = 1 << 12
_MAX_FRAME_SIZE = 1 << 24
_encode = json.JSONEncoder(separators=(",", ":")).encode
_decode = json.JSONDecoder().raw_decode


class TransferError(Exception):
    """A transfer cannot go on, as when the other side sends something invalid or unsafe."""


class Wire:
    def __init__(self, reader: BufferedIOBase, writer: BufferedIOBase) -> None:
        self._reader = reader
        self._writer = writer
        self.bytes_sent = 0

    def send(self, *message: object) -> None:
        self._write(_encode(message).encode())

    def flush(self) -> None:
        self._writer.flush()

    def receive(self) -> list[Any]:
        message: list[Any] = _decode(self._read().decode())[0]
        return message

    def receive_until_end(self) -> Iterator[list[Any]]:
        return iter(self.receive, ["end"])

    def send_entry(self, path: str, source: str, mode: int) -> None:
        """Send `source`, whose `st_mode` is `mode`, as `path`. The empty field is reserved."""
        if stat.S_ISDIR(mode):
            self.send("directory", path, mode, "")
        elif stat.S_ISLNK(mode):
            self.send("link", path, mode, "", os.readlink(source))
        else:
            descriptor = os.open(source, os.O_RDONLY)
            try:
                status = os.fstat(descriptor)
                self.send("file", path, mode, "", status.st_mtime_ns)
                # A buffer far larger than the file would cost more than the read.
                self.send_content(iter(lambda: os.read(descriptor, min(status.st_size + _PAGE, CHUNK)), b""))
            finally:
                os.close(descriptor)

    def send_content(self, chunks: Iterable[bytes]) -> None:
        for chunk in chunks:
            self._write(chunk)
        self._write(b"")

    def send_tree(self, source: str) -> None:
        """Send all of a file or directory. Of symlinks, only `source` itself is followed."""
        self.send_entries("", os.path.realpath(source))
        self.send("end")
        self.flush()

    def send_entries(self, name: str, source: str) -> None:
        """Send `source` as `name`, and all that is below it."""
        waiting = [(name, source)]
        while waiting:
            path, location = waiting.pop()
            mode = os.lstat(location).st_mode
            if stat.S_IFMT(mode) in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK):
                self.send_entry(path, location, mode)
            elif not path:
                raise TransferError(f"{source} is neither a file nor a directory")
            if stat.S_ISDIR(mode):
                waiting += [(os.path.join(path, each), os.path.join(location, each)) for each in os.listdir(location)]

    def receive_content(self) -> Iterator[bytes]:
        return iter(self._read, b"")

    def _write(self, frame: bytes) -> None:
        self._writer.write(len(frame).to_bytes(4, "big"))
        self._writer.write(frame)
        self.bytes_sent += 4 + len(frame)

    def _read(self) -> bytes:
        header = self._reader.read(4)
        size = int.from_bytes(header, "big")
        if size > _MAX_FRAME_SIZE:
            raise TransferError(f"expected files, but got text that starts with {header!r}")
        frame = self._reader.read(size)
        if len(header) < 4 or len(frame) < size:
            raise EOFError
        return frame
