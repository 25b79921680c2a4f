"""A program on a real pseudo-terminal, as a user's window would run it."""

import fcntl
import os
import pty
import re
import struct
import subprocess
import sys
import termios
import threading
from contextlib import suppress

from tests.support.waiting import eventually


class Window:
    def __init__(self, argv, *, rows=30, columns=100, **options):
        self.output = bytearray()
        self.is_reading = threading.Event()
        self.is_reading.set()
        self._seen = 0
        self._master, slave = pty.openpty()
        self.resize(rows, columns)
        self.first_modes = self.modes
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), slave)
        self.process = subprocess.Popen(["setsid", "--ctty", *map(str, argv)], **streams, **options)
        self._slave = slave
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    @classmethod
    def of(cls, skyiac, *arguments):
        argv = [sys.executable, "-m", "skyiac", *arguments]
        return cls(argv, cwd=skyiac.cwd, env=skyiac.environment | {"TERM": "xterm", "NO_COLOR": "1"})

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self.is_reading.set()
        os.close(self._slave)
        self._reader.join(5)
        os.close(self._master)

    @property
    def text(self):
        return self.output.decode(errors="replace").replace("\r", "")

    @property
    def modes(self):
        return termios.tcgetattr(self._master)

    def type(self, keys):
        data = keys.encode()
        while data:
            data = data[os.write(self._master, data) :]

    def resize(self, rows, columns):
        fcntl.ioctl(self._master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def expect(self, pattern):
        """Wait for a regular expression in what has come since the last one."""
        search = re.compile(pattern, re.MULTILINE).search
        with suppress(AssertionError):
            eventually(lambda: search(self.text, self._seen))
        match = search(self.text, self._seen)
        assert match, f"no {pattern!r} after character {self._seen} of:\n{self.text[-3000:]}"
        self._seen = match.end()
        return match

    def exit_code(self):
        """Wait for the program's end, and for its last output."""
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(60)
        assert self.process.returncode is not None, self.text[-3000:]
        mark = b"\0end\0"
        os.write(self._slave, mark)
        eventually(lambda: self.output.endswith(mark))
        del self.output[-len(mark) :]
        assert "Traceback" not in self.text, self.text
        return self.process.returncode

    def _read(self):
        with suppress(OSError):
            while self.is_reading.wait() and (data := os.read(self._master, 1 << 16)):
                self.output += data
