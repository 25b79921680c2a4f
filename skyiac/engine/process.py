"""One run of the `pulumi` program."""

import json
import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from skyiac.engine.events import EngineEvent, parse_event
from skyiac.errors import SkyiacError


class Interrupt:
    """Passes Ctrl-C on to engines, whichever thread runs them.

    At the first an engine finishes the steps that it has begun and saves the state; at the second it stops at once.
    `precondition` raises if no further step may begin, though nothing has fired.
    """

    def __init__(self, precondition: Callable[[], None] = lambda: None) -> None:
        self._precondition = precondition
        self._fired = threading.Event()
        self._engines: set[subprocess.Popen[bytes]] = set()
        self._lock = threading.Lock()
        self._children: set[Interrupt] = set()

    @contextmanager
    def with_timeout(self, seconds: float, what: str) -> Iterator["Interrupt"]:
        """Yields an interrupt that fires with this one, and stops its engines at once after `seconds`."""
        child, has_expired = Interrupt(self._precondition), threading.Event()

        def expire() -> None:
            has_expired.set()
            child.fire()
            time.sleep(1)  # Two signals at once would arrive as one.
            child.fire()

        timer = threading.Timer(seconds, expire)
        timer.daemon = True
        with self._lock:
            self._children.add(child)
        self.check()
        timer.start()
        try:
            yield child
        except SkyiacError:
            if has_expired.is_set():
                raise SkyiacError("timed-out", f"{what} within {seconds:g} s") from None
            if child._fired.is_set():
                self._fired.set()
            raise
        finally:
            timer.cancel()
            with self._lock:
                self._children.discard(child)

    def fire(self) -> None:
        with self._lock:
            self._fired.set()
            for child in self._children:
                child.fire()
            for engine in self._engines:
                engine.send_signal(signal.SIGINT)

    def check(self) -> None:
        self._precondition()
        if self._fired.is_set():
            raise SkyiacError("interrupted", "interrupted", "run the same command again to finish")

    def sleep(self, seconds: float) -> None:
        """Waits, but raises as soon as it fires."""
        self._fired.wait(max(0, seconds))
        self.check()

    def wait(self, engine: "subprocess.Popen[bytes]") -> None:
        with self._lock:
            self._engines.add(engine)
            if self._fired.is_set():
                engine.send_signal(signal.SIGINT)
        try:
            while engine.returncode is None:
                try:
                    engine.wait()
                except KeyboardInterrupt:
                    self.fire()
        finally:
            with self._lock:
                self._engines.discard(engine)


@dataclass(frozen=True)
class EngineResult:
    pid: int
    code: int
    stdout: str
    stderr: str


def run_engine(
    argv: Sequence[str],
    directory: Path,
    env: Mapping[str, str],
    interrupt: Interrupt,
    inherit: Sequence[int] = (),
    on_start: Callable[[int], None] = lambda pid: None,
    given: bytes = b"",
) -> EngineResult:
    interrupt.check()
    # Files and a session of its own, not pipes: if skyiac is killed, the engine lives to save the state and unlock it.
    with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        stdin.write(given)
        stdin.seek(0)
        engine = subprocess.Popen(
            argv,
            cwd=directory,
            env=env,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            pass_fds=inherit,
            start_new_session=True,
        )
        on_start(engine.pid)
        interrupt.wait(engine)
        interrupt.check()
        return EngineResult(engine.pid, engine.returncode, _contents(stdout), _contents(stderr))


@contextmanager
def event_log(fifo: Path, on_event: Callable[[EngineEvent], None]) -> Iterator[list[str]]:
    """Yields the flags that send the engine's events to `on_event`. They can quote secrets, so they touch no disk."""
    os.mkfifo(fifo, 0o600)
    # Holding a writing end keeps the reader from seeing the end of the file before the engine has opened it.
    writer = os.open(fifo, os.O_RDWR)
    with open(fifo, "rb") as reader, ThreadPoolExecutor(1) as thread:
        reading = thread.submit(_dispatch, reader, on_event)
        try:
            yield ["--event-log", str(fifo)]
        finally:
            os.close(writer)
            fifo.unlink()
        reading.result()


def _dispatch(reader: IO[bytes], on_event: Callable[[EngineEvent], None]) -> None:
    try:
        for line in reader:
            if line.endswith(b"\n") and (event := parse_event(json.loads(line))):
                on_event(event)
    finally:
        reader.read()  # A listener that fails must not leave the engine blocked on a full pipe.


def _contents(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read().decode(errors="replace")
