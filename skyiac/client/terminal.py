"""Runs a job on this process's terminal. The other end is `skyiac.runtime.terminal`."""

import os
import re
import select
import socket
import sys
import termios
import threading
import time
import tty
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Protocol

from skyiac.client import zipapp
from skyiac.client.connection import Connections, skip_to
from skyiac.client.jobs import Job, JobSpec, JobStatus
from skyiac.client.screen_modes import ScreenModes
from skyiac.client.specs import user_name
from skyiac.errors import SkyiacError
from skyiac.remote.node import Node
from skyiac.remote.transport import Process
from skyiac.runtime import wire

_CHECK_INTERVAL = 0.1
_LONGEST_POLL = 0.5
_MAX_UNTYPED = 1 << 16
"""Bytes of input that may be on their way. The rest of a long paste waits here, until the job reads it."""
_SILENCE_AFTER_END = 10
"""Seconds after the job's end for which a silent stream may still bring its last output."""
_ATTACH_TIMEOUT = 75
_LAST_NOTE = re.compile(rb"skyiac: (?!stopping the job)")


class JobQueue(Protocol):
    """What is used of a `Client`, which imports this module."""

    def submit(self, spec: JobSpec) -> int: ...

    def job(self, job_id: int) -> Job: ...

    def wait(self, ids: Sequence[int]) -> list[Job]: ...


def run_in_terminal(
    client: JobQueue, nodes: Sequence[Node], spec: JobSpec, on_wait: Callable[[Job], object] = lambda job: None
) -> Job:
    """Submit a job, give it this terminal, and return it once it has ended. Any exception here cancels it."""
    if not os.isatty(0):
        hint = "leave out -it, or pipe into `skyiac ssh NAME -- COMMAND`, which is outside the queue"
        raise SkyiacError("usage", "a job with a terminal needs one on stdin, which is a pipe or a file here", hint)
    if spec.max_restarts or spec.recover_on_exit_codes:
        raise SkyiacError("invalid-job", "a job with a terminal is never restarted", "leave out its `job_recovery`")
    sys.stdout.flush()
    job_id = client.submit(replace(spec, terminal=True, run=spec.run or ["bash"]))
    lease = _Lease(nodes[0], job_id)
    try:
        log = _Log(nodes[0], job_id)
        try:
            if process := _await_terminal(client, nodes, job_id, log, on_wait):
                with process:
                    log.show_news()
                    session = _Session(process.stream, lease)
                    if not session.run({} if "TERM" in spec.envs else {"TERM": os.environ.get("TERM", "dumb")}):
                        lease.release()
                (job,) = client.wait([job_id])
                log.show_last_notes(session.last_output)
                return job
            return client.job(job_id)
        finally:
            log.close()
    except BaseException:
        with suppress(SkyiacError):  # Then its lease ends it.
            lease.cancel_job()
        raise
    finally:
        lease.stop()


def _await_terminal(
    client: JobQueue, nodes: Sequence[Node], job_id: int, log: "_Log", on_wait: Callable[[Job], object]
) -> Process | None:
    """The stream to the job's terminal, or None if it ends without one. The job's command waits for that stream."""
    pause = 0.01
    while True:
        job = client.job(job_id)
        if job.attempts:
            log.show_news()
        if job.status.is_final:
            return None
        if job.status is not JobStatus.RUNNING:
            on_wait(job)
        elif process := _attach(nodes, job):
            return process
        time.sleep(pause := min(pause * 1.5, _LONGEST_POLL))


def _attach(nodes: Sequence[Node], job: Job) -> Process | None:
    if job.nodes[0] >= len(nodes):
        raise SkyiacError("unknown-node", f"job {job.id} has started on a node that was added since", "try again")
    node = nodes[job.nodes[0]]
    process = node.connect().spawn(zipapp.command(node, "terminal", "attach", node.agent_dir, str(job.id)))
    try:
        process.stream.settimeout(_ATTACH_TIMEOUT)
        if skip_to(process.stream, wire.BRIDGE_READY):
            return process
        if (ended := process.wait()).code:
            cause = ended.stderr.strip().rpartition("\n")[2] or f"exit code {ended.code}"
            raise SkyiacError("unreachable", f"cannot reach the terminal of job {job.id} on {node.ip}: {cause}")
    except BaseException:
        process.close()
        raise
    process.close()
    return None


class _Lease:
    """Tells the head that this client is there, from a thread, so that a slow terminal does not end the job."""

    def __init__(self, head: Node, job_id: int) -> None:
        self.failure: SkyiacError | None = None
        self.is_over = False
        self._head = head
        self._job_id = job_id
        threading.Thread(target=self._renew, daemon=True).start()

    def stop(self) -> None:
        self.is_over = True

    def release(self) -> None:
        """Have the job cancelled for a lost link, unless it ends now: a job that is killed takes its stream along."""
        self._call({"op": "wait", "ids": [self._job_id], "timeout": 2})
        self._call({"op": "hold-terminal", "id": self._job_id, "release": True})

    def cancel_job(self) -> None:
        self._call({"op": "cancel", "ids": [self._job_id], "user": user_name()})

    def _call(self, request: wire.Message) -> None:
        connections = Connections(self._head, timeout=3)
        try:
            connections.call(request)
        finally:
            connections.close()

    def _renew(self) -> None:
        connections = Connections(self._head)
        try:
            while not self.is_over and connections.call({"op": "hold-terminal", "id": self._job_id})[0]["is_held"]:
                pass
        except SkyiacError as error:
            self.failure = error
        finally:
            self.is_over = True
            connections.close()


class _Log:
    """Shows what only the job's log has: the output of a setup or an image pull before, and skyiac's notes after."""

    def __init__(self, head: Node, job_id: int) -> None:
        self._connections = Connections(head)
        self._request = {"op": "logs", "id": job_id, "rank": 0}
        self._offsets: dict[str, int] = {}

    def close(self) -> None:
        self._connections.close()

    def show_news(self) -> None:
        while True:
            reply, payload = self._connections.call({**self._request, "offsets": self._offsets})
            if not reply["chunks"]:
                return
            self._offsets.update({name: offset + size for name, offset, size in reply["chunks"]})
            _show(payload)

    def show_last_notes(self, last_output: bytes) -> None:
        """Show the notes, such as of a failed upload to a bucket. The job's details say why it was stopped."""
        reply, payload = self._connections.call({**self._request, "tail": 10})
        if last_output[-1:] not in b"\n" and os.isatty(1):
            _show(b"\n")
        for name, offset, size in reply["chunks"]:
            shown = max(self._offsets.get(name, 0) - offset, 0)
            for line in payload[shown:size].splitlines():
                if _LAST_NOTE.match(line) and line not in last_output:
                    _show(line + b"\n")
            payload = payload[size:]


class _Session:
    def __init__(self, stream: socket.socket, lease: _Lease) -> None:
        self.last_output = b""
        self._stream = stream
        self._lease = lease
        self._size = _terminal_size()
        self._screen = ScreenModes()
        self._incoming, self._outgoing = bytearray(), bytearray()
        self._untyped: int | None = None
        """Bytes of input that the job's terminal has yet to take. None until that exists."""

    def run(self, variables: dict[str, str]) -> bool:
        """Copy keys and output until the job's command has ended. False if the stream ended before."""
        erase = termios.tcgetattr(0)[tty.CC][termios.VERASE][0]
        self._outgoing += wire.encode({"op": "start", **self._size, "erase": erase, "variables": variables})
        self._stream.setblocking(False)
        stream, heard_at = self._stream.fileno(), time.monotonic()
        with _raw_mode(self._screen):
            while time.monotonic() < heard_at + _SILENCE_AFTER_END or not self._lease.is_over:
                if self._lease.failure:
                    raise self._lease.failure
                if not self._lease.is_over:
                    heard_at = time.monotonic()
                may_type = self._untyped is not None and self._untyped < _MAX_UNTYPED
                sending = [stream] * bool(self._outgoing)
                readable, writable, _ = select.select([stream, *[0] * may_type], sending, [], _CHECK_INTERVAL)
                if writable:
                    self._flush()
                self._send_input(has_keys=0 in readable)
                if stream in readable:
                    if (is_complete := self._receive()) is not None:
                        return is_complete
                    heard_at = time.monotonic()
        return False

    def _send_input(self, *, has_keys: bool) -> None:
        # Asked, since only the main thread could be told by SIGWINCH.
        if self._untyped is not None and (size := _terminal_size()) != self._size:
            self._size = size
            self._outgoing += wire.encode({"op": "resize", **size})
        if has_keys:
            if not (keys := os.read(0, 4096)):
                raise SkyiacError("interrupted", "the terminal was closed")
            self._untyped = (self._untyped or 0) + len(keys)
            self._outgoing += wire.encode({"op": "input"}, keys)

    def _flush(self) -> None:
        try:
            del self._outgoing[: self._stream.send(self._outgoing)]
        except BlockingIOError:
            pass
        except OSError:
            self._outgoing.clear()  # The next read finds the end, after the last output.

    def _receive(self) -> bool | None:
        """Returns what `run` does, once the stream has ended."""
        try:
            data = self._stream.recv(1 << 16)
        except BlockingIOError:
            return None
        except OSError:
            return False
        self._incoming += data
        while received := wire.take(self._incoming):
            message, output = received
            if message["op"] == "end":
                return True
            if message["op"] == "typed":
                self._untyped = (self._untyped or 0) - message["size"]
            self.last_output = (self.last_output + output)[-4096:]
            self._screen.watch(output)
            _show(output)
        return None if data else False


@contextmanager
def _raw_mode(screen: ScreenModes) -> Iterator[None]:
    modes = termios.tcgetattr(0)
    tty.setraw(0, termios.TCSADRAIN)
    try:
        yield
    finally:
        with suppress(termios.error, OSError):  # The terminal has been closed.
            termios.tcsetattr(0, termios.TCSADRAIN, modes)
            _show(screen.reset())


def _terminal_size() -> dict[str, int]:
    columns, rows = os.get_terminal_size(0)
    return {"rows": rows or 24, "columns": columns or 80}


def _show(data: bytes) -> None:
    while data:
        data = data[os.write(1, data) :]
