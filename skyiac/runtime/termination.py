"""Decides which of a job's processes get SIGTERM during its grace period, and when. It does no I/O.

A signal for all at once would kill the `tee` or the workers that a trainer needs to save its checkpoint. So a program
that handles SIGTERM gets it alone, and the processes around it wait until it has exited:

- Its children and the readers of its output keep running.
- The scripts and launchers above it are paused with SIGSTOP, so that none goes on to its next command.

Any other process gets SIGTERM at once. An interactive shell ignores that, so it gets SIGHUP once it is at its prompt.
"""

from __future__ import annotations

import math
import signal
from typing import Iterable, Iterator, Sequence

from skyiac.runtime.process_table import Process

POLL_INTERVAL = 0.05

# They catch SIGTERM only to pass it on. `timeout` passes it to its whole process group, and `script` soon adds SIGKILL.
_WRAPPERS = {"timeout", "uv", "uvx", "script"}
_FORWARD_TIME = 0.5
"""The time that a parent gets to forward the signal to its child, or its child's output to the log."""
_DRAIN_TIME = 2.0
"""The time that a reader gets to finish once its writer has exited."""
_EXIT_TRAP_TIME = 2.0
"""The time before SIGKILL at which a script's EXIT trap runs, if its programs have not exited by then."""


class Termination:
    """One grace period. Call `signals` with a new table every `POLL_INTERVAL` until `deadline`."""

    def __init__(self, now: float, deadline: float) -> None:
        self._deadline = deadline
        self._grace = deadline - now
        self._signalled: set[int] = set()
        self._paused: set[int] = set()
        self._reached_at: dict[int, float] = {}
        self._due: dict[int, float] = {}
        """The time at which each child of a signalled process is signalled too.

        The others wait for their parent's exit.
        """
        self._probed_until: dict[int, float] = {}
        self._reading_until: dict[int, float] = {}
        self._relaying_until: dict[int, float] = {}
        self._idle_since: dict[int, float] = {}

    def signals(self, table: Sequence[Process], now: float) -> list[tuple[int, int]]:
        """The pids and signals to send now, in this order."""
        tree = _Tree(table)
        self._signalled &= tree.by_pid.keys()
        readers = self._readers(tree, now)
        busy = self._busy(tree, readers)
        paused, terminated = _Paused(tree), []
        queue = list(tree.roots)
        for process in queue:
            children = tree.children[process.pid]
            if process.pid in readers:
                continue
            if process.pid in self._signalled:
                queue += [child for child in children if self._is_due(child, now, paused)]
            elif process.pid in busy and self._waits_for_children(process, now):
                if not process.is_shell and any(_prints_to(child, process) for child in children):
                    self._relaying_until[process.pid] = now + _FORWARD_TIME
                elif not paused.add(process) and process.is_shell and not _handles(process):
                    terminated.append(process)
                queue += [
                    child for child in children if process.is_shell or child.pid in busy or self._uses_grace(child)
                ]
            elif not children and now < self._relaying_until.get(process.pid, now):
                continue  # It may print its child's last output, but start no other.
            elif not _handles(process):
                terminated.append(process)
                queue += children
            else:
                programs = [child for child in children if child.pid in busy or _handles(child)]
                programs = [child for child in programs if process.is_shell or not _is_worker(child, process)]
                if self._begin(process, programs, children, now, paused):
                    terminated.append(process)

        signals: list[tuple[int, int]] = [(pid, signal.SIGSTOP) for pid in paused.pids if pid not in self._paused]
        signals += [(process.pid, signal.SIGTERM) for process in terminated]
        signals += [(pid, signal.SIGHUP) for pid in self._idle_shells(tree, now)]
        stopped = self._paused | {process.pid for process in terminated if process.is_stopped}
        self._paused = set(paused.pids)
        resumed = stopped - self._paused
        return signals + [(process.pid, signal.SIGCONT) for process in reversed(tree.order) if process.pid in resumed]

    def _idle_shells(self, tree: _Tree, now: float) -> list[int]:
        """The shells on a terminal that have had no command running for a while, yet are still there."""
        idle = [each for each in tree.order if each.is_shell and not tree.children[each.pid] and _has_terminal(each)]
        self._idle_since = {shell.pid: self._idle_since.get(shell.pid, now) for shell in idle}
        return [pid for pid, since in self._idle_since.items() if now >= since + _FORWARD_TIME]

    def _begin(
        self, handler: Process, programs: list[Process], children: list[Process], now: float, paused: _Paused
    ) -> bool:
        """Whether to signal `handler` now. `programs` are its children that could use the grace period themselves.

        They are paused first: a signal that `handler` forwards then stays pending, where it shows, and where ours
        merges with it. A shell is paused too, since a command that it started unseen would hold up its trap.
        """
        forward_time = min(_FORWARD_TIME, self._grace / 8)
        pausing = [program for program in programs if paused.add(program)]
        if handler.is_shell and paused.can_add(handler):
            pausing.append(handler)
        reached_at = self._reached_at.setdefault(handler.pid, now)
        if not all(process.is_stopped for process in pausing) and now <= reached_at + forward_time:
            if handler in pausing:
                paused.add(handler)
            return False
        self._signalled.add(handler.pid)
        if handler.is_shell:
            self._due.update({child.pid: now for child in children})
        for program in programs:
            self._probed_until[program.pid] = now + forward_time
            # From outside, a launcher that swallows the signal looks like a program that still needs its child.
            self._due[program.pid] = now + forward_time if handler.is_shell else (now + self._deadline) / 2
        return True

    def _is_due(self, child: Process, now: float, paused: _Paused) -> bool:
        if child.pid in self._probed_until and child.has_pending_term:
            self._due[child.pid] = now
        if now >= self._due.get(child.pid, math.inf):
            return True
        if now < self._probed_until.get(child.pid, now):
            paused.add(child)
        return False

    def _waits_for_children(self, process: Process, now: float) -> bool:
        """Whether to signal it only after its children. An EXIT trap often removes or uploads what they still write."""
        if process.has_exit_trap:
            return now < self._deadline - min(_EXIT_TRAP_TIME, self._grace / 4)
        return not _handles(process)

    def _uses_grace(self, process: Process) -> bool:
        """Whether it handles SIGTERM, or did when it was signalled: many handlers restore the default action first."""
        return _handles(process) or process.pid in self._signalled

    def _readers(self, tree: _Tree, now: float) -> set[int]:
        """The processes that read the output of one that uses the grace period, or did so a moment ago."""
        halfway = self._deadline - self._grace / 2
        # Handlers that read from each other would wait for ever, with no program saving meanwhile.
        is_stuck = now >= halfway and all(tree.by_pid[pid].is_shell for pid in self._signalled)

        def may_wait(reader: Process) -> bool:
            return reader.pid not in self._signalled and not (is_stuck and _handles(reader))

        found = {each.pid for each in tree.order if now < self._reading_until.get(each.pid, now) and may_wait(each)}
        writers = [each for each in tree.order if self._uses_grace(each) or each.pid in found]
        seen = {writer.pid for writer in writers}
        for writer in writers:
            readers = list(filter(may_wait, tree.readers_of(writer)))
            for reader in readers:
                found.add(reader.pid)
                self._reading_until[reader.pid] = now + min(_DRAIN_TIME, self._grace / 4)
            for process in (*readers, *tree.relays_of(writer), *tree.children[writer.pid]):
                if process.pid not in seen:
                    seen.add(process.pid)
                    writers.append(process)
        return found

    def _busy(self, tree: _Tree, readers: set[int]) -> set[int]:
        """The processes with a descendant that uses the grace period, or is still reading from one that did."""
        busy: set[int] = set()
        for process in reversed(tree.order):
            if parent := tree.by_pid.get(process.parent):
                if process.pid in readers:  # The reader in `exec > >(tee log)` cannot finish before its parent.
                    counts = not _shares_pipe(parent, process)
                else:
                    counts = process.pid in busy or self._uses_grace(process)
                if counts:
                    busy.add(parent.pid)
        return busy


class _Tree:
    def __init__(self, table: Sequence[Process]) -> None:
        self.by_pid = {process.pid: process for process in table}
        self.roots: list[Process] = []
        self.children: dict[int, list[Process]] = {pid: [] for pid in self.by_pid}
        self._reading: dict[str, list[tuple[int, Process]]] = {}
        for process in self.by_pid.values():
            self.children.get(process.parent, self.roots).append(process)
            for file in process.files:
                if not file.is_writable:
                    self._reading.setdefault(file.target, []).append((file.descriptor, process))
        self.order = list(self.roots)
        """All processes, with parents before their children."""
        for process in self.order:
            self.order += self.children[process.pid]

    def readers_of(self, writer: Process) -> Iterator[Process]:
        """Yield the processes that read its output.

        Only standard streams count: forked siblings inherit ends of each other's pipes that they never use.
        """
        for file in writer.files:
            if file.is_writable and (file.descriptor in (1, 2) or file.target.startswith("pipe:")):
                for descriptor, reader in self._reading.get(file.target, ()):
                    if (descriptor == 0 or file.descriptor in (1, 2)) and reader.pid not in self._lineage(writer):
                        yield reader

    def relays_of(self, writer: Process) -> Iterator[Process]:
        """The launchers above it that read its output, and so need the readers of their own."""
        return (self.by_pid[pid] for pid in self._lineage(writer) if _prints_to(writer, self.by_pid[pid]))

    def _lineage(self, process: Process) -> Iterator[int]:
        pid = process.pid
        for _ in self.by_pid:  # Bounded: the table is not read in one instant, so a reused pid could close a loop.
            if pid not in self.by_pid:
                return
            yield pid
            pid = self.by_pid[pid].parent


class _Paused:
    """The processes to keep stopped until the next table. Parents must be added before their children."""

    def __init__(self, tree: _Tree) -> None:
        self.pids: dict[int, None] = {}
        self._tree = tree
        self._groups: set[int] = set()

    def can_add(self, process: Process) -> bool:
        """Whether it is safe to pause: not if an exit could orphan its process group, which the kernel would SIGHUP."""
        leads_root_group = process.parent not in self._tree.by_pid and process.group == process.pid
        is_anchored = process.parent in self.pids or process.group in self._groups
        return process.group == process.session or leads_root_group or is_anchored

    def add(self, process: Process) -> bool:
        if allowed := self.can_add(process):
            self.pids[process.pid] = None
            self._groups.add(process.group)
        return allowed


def _handles(process: Process) -> bool:
    return process.catches_term and process.name not in _WRAPPERS


def _has_terminal(process: Process) -> bool:
    return any(file.descriptor == 0 and file.target.startswith("/dev/pts/") for file in process.files)


def _is_worker(child: Process, parent: Process) -> bool:
    """Whether `child` is a fork of its parent or reads from it, as under every start method of `multiprocessing`."""
    return child.is_fork or _shares_pipe(parent, child)


def _prints_to(writer: Process, reader: Process) -> bool:
    outputs = {file.target for file in writer.files if file.descriptor in (1, 2)}
    if any(output.startswith("/dev/pts/") for output in outputs):  # A job has no terminal but those that it makes.
        return any(file.target.endswith("/ptmx") for file in reader.files)
    return not outputs.isdisjoint(_pipes(reader, writable=False))


def _shares_pipe(writer: Process, reader: Process) -> bool:
    return not set(_pipes(writer, writable=True)).isdisjoint(_pipes(reader, writable=False))


def _pipes(process: Process, *, writable: bool) -> Iterable[str]:
    return (file.target for file in process.files if file.is_writable == writable and file.target.startswith("pipe:"))
