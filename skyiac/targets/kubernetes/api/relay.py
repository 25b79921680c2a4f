"""The program that wraps a command in a pod, and its frame protocol.

`exec` alone does not tell reliably how a command ended. Input that arrives after the end resets the connection, which
drops the status on its way back, and version 4 of the protocol cannot end a command's input. So the relay takes input
in counted pieces, sends the exit code behind the output, and stays until the client has hung up.
"""

import struct
from collections.abc import Iterator

STDOUT, STDERR, EXIT = 1, 2, 3
_HEADER = struct.Struct(">BI")

# It starts before every command, so it imports next to nothing. 13 and 25 are the signals that Python ignores.
_PROGRAM = """
import os, select, struct, sys
(stdin, feed), (output, stdout), (errors, stderr) = os.pipe(), os.pipe(), os.pipe()
streams = [(os.POSIX_SPAWN_DUP2, end, number) for number, end in enumerate((stdin, stdout, stderr))]
argv = ["sh", "-c", 'exec "$@"', "sh", *sys.argv[1:]]
command = os.posix_spawn("/bin/sh", argv, os.environ, file_actions=streams, setsigdef=(13, 25))
for end in (stdin, stdout, stderr):
    os.close(end)

if not (feeder := os.fork()):
    try:
        for end in (1, 2, output, errors):
            os.close(end)
        pipe = open(feed, "wb")
        while size := int.from_bytes(sys.stdin.buffer.read(4), "big"):
            pipe.write(sys.stdin.buffer.read(size))
            pipe.flush()
    finally:
        os._exit(0)
os.close(feed)

def send(kind, data):
    sys.stdout.buffer.write(struct.pack(">BI", kind, len(data)) + data)
    sys.stdout.buffer.flush()

kinds = {output: 1, errors: 2}
while kinds:
    for end in select.select(list(kinds), [], [])[0]:
        if data := os.read(end, 65536):
            send(kinds[end], data)
        else:
            del kinds[end]
status = os.waitpid(command, 0)[1]
os.kill(feeder, 9)
os.waitpid(feeder, 0)
send(3, bytes([128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)]))
while select.select([0], [], [], 600)[0] and os.read(0, 65536):
    pass
"""


def command(python: str) -> list[str]:
    """Returns the argv to put before the wrapped command."""
    return [python, "-ISc", _PROGRAM]


def input_piece(data: bytes) -> bytes:
    """Returns `data` as a frame of input. An empty one ends the input."""
    return len(data).to_bytes(4, "big") + data


class Frames:
    """Reassembles the relay's frames from a stream that may be split anywhere."""

    def __init__(self) -> None:
        self._pending = bytearray()

    def completed_by(self, data: bytes) -> Iterator[tuple[int, bytes]]:
        self._pending += data
        while len(self._pending) >= _HEADER.size:
            kind, size = _HEADER.unpack_from(self._pending)
            if len(self._pending) < (end := _HEADER.size + size):
                return
            content = bytes(self._pending[_HEADER.size : end])
            del self._pending[:end]
            yield kind, content
