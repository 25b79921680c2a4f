"""The parent of all tasks on a node. It outlives the agent, and keeps each result until it is told to forget it.

It changes rarely: after an upgrade it goes on with its old code until it has no task.
"""

from __future__ import annotations

import math
import os
import signal
import socket
from contextlib import suppress
from functools import partial

from skyiac.runtime import daemons, process_table, processes, wire
from skyiac.runtime.autostop_state import AutostopState
from skyiac.runtime.broadcast import Broadcast
from skyiac.runtime.channel import Channel, accept_from
from skyiac.runtime.directory import AgentDirectory, remove
from skyiac.runtime.loop import Loop, Timer, cancel, clock
from skyiac.runtime.task import NEVER_STARTED, Task
from skyiac.runtime.termination import POLL_INTERVAL, Termination
from skyiac.runtime.usage.meter import Meter
from skyiac.runtime.watchdog import Watchdog
from skyiac.runtime.wire import Message

_SHUTDOWN_GRACE = 25.0  # Kubernetes, and the clouds for a spot machine, allow 30 s.
_CANNOT_START = 127


def main(path: str, incarnation: str | None = None) -> None:
    """Run the supervisor.

    `incarnation` is passed by one that re-executes itself to upgrade, and so has lost no task.
    """
    directory = AgentDirectory(path)
    marks = daemons.daemonize(directory, "supervisor")
    if marks is None:
        return
    listener = wire.listen(directory.socket("supervisor"))
    processes.adopt_orphans()
    if incarnation is None:
        marks.kill_all(daemons=False)
    loop = Loop()
    accept_from(loop, listener, Supervisor(loop, directory, marks, incarnation or os.urandom(8).hex()).attach)
    processes.release_free_memory()
    loop.run()


class Supervisor:
    def __init__(self, loop: Loop, directory: AgentDirectory, marks: processes.Marks, incarnation: str) -> None:
        self._loop = loop
        self._directory = directory
        self._marks = marks
        self._incarnation = incarnation
        self._digest = directory.read_settings().digest
        self._outdated = False
        self._shutting_down = False
        self._agent: Channel | None = None
        self._restart_timer: Timer | None = None
        self._tasks: dict[str, Task] = {}
        self._by_pid: dict[int, Task] = {}
        self._lingering: set[Task] = set()
        """Tasks whose first process has ended, while others may not have."""
        self._orphans: dict[int, int | None] = {}
        """The serial number of each child that is no task's first process."""
        self._serial = processes.DAEMON
        self._lease_end = math.inf
        self._lease_timer: Timer | None = None
        self._watchdog = Watchdog(directory, marks)
        self._meter = Meter(loop, directory, marks, self._tasks, self._send, self._kill_for_memory)
        self._broadcast = Broadcast(loop, self._on_broadcast, self._shut_down) if directory.is_shared else None
        if self._broadcast is None:
            loop.on_signal(signal.SIGTERM, self._shut_down)
        loop.on_signal(signal.SIGCHLD, self._reap)
        self._restart_agent_after(5)

    def attach(self, stream: socket.socket) -> None:
        if self._agent is not None:
            self._agent.close()
        self._agent = Channel(self._loop, stream, self._handle_command, lambda: self._restart_agent_after(0.2))
        cancel(self._restart_timer)

    def _handle_command(self, command: Message, _: bytes) -> None:
        op = command["op"]
        if op == "launch":
            self._launch(command)
        elif op == "stop" and command["task"] in self._tasks:
            self._stop(self._tasks[command["task"]], command["grace"], command.get("reason"), command["delay"])
        elif op == "stop":
            self._send({**NEVER_STARTED, "task": command["task"]})
        elif op == "forget":
            for key in command["tasks"]:
                if key in self._tasks and self._tasks[key].ended:
                    del self._tasks[key]
            self._upgrade_if_idle()
        elif op == "lease":
            self._renew_lease(command["until"])
        elif op == "sample":
            self._meter.request_sample(command)
        elif op == "hello":
            self._outdated = command["digest"] != self._digest
            self._upgrade_if_idle()
            reports = [task.report() for task in self._tasks.values()]
            self._send({"op": "hello", "incarnation": self._incarnation, "tasks": reports, "can_sample": True})

    def _renew_lease(self, until: float) -> None:
        def expire() -> None:
            self._stop_all_as_lost(0, "its node lost touch with the head")
            self._lease_timer = self._loop.later(0, self._watchdog.disarm)  # After the kills, which are timers too.

        left, self._lease_end = until - clock(), until
        cancel(self._lease_timer)
        self._lease_timer = self._loop.later(left, expire)
        if left > 0:
            self._watchdog.arm(until)

    def _send(self, message: Message) -> None:
        if self._agent is not None:
            self._agent.send(message)

    def _launch(self, command: Message) -> None:
        if command["task"] in self._tasks or self._shutting_down:
            return
        self._serial = self._serial % (processes.SERIALS - 1) + 1
        task = self._tasks[command["task"]] = Task(self._loop, command, self._serial, self._notify_output)
        if clock() >= self._lease_end:
            task.lost = True
            self._end(task)
            return
        self._marks.apply(task.serial)
        try:
            if command.get("problem"):
                raise ValueError(command["problem"])
            self._meter.prepare(task, command)
            task.spawn(command["argv"], command["env"], command["cwd"])
            self._by_pid[task.pid] = task
        except (OSError, ValueError) as error:
            task.log_message(f"cannot start the job: {error}")
            task.code = _CANNOT_START
            self._end(task)
        finally:
            self._marks.apply(processes.DAEMON)

    def _notify_output(self, key: str) -> None:
        self._send({"op": "output", "task": key})

    def _stop(self, task: Task, grace: float, reason: str | None, delay: float = 0) -> None:
        """Send SIGTERM after `delay`, and SIGKILL after `grace` more. A second command can only hasten the end."""
        if task.ended or (task.timer is not None and grace > 0):
            return
        if reason:
            task.log_message(f"stopping the job: {reason}")
        cancel(task.timer)
        begin = partial(self._terminate, task, grace, reason) if grace > 0 else partial(self._kill, task)
        task.timer = self._loop.later(delay, begin)

    def _terminate(self, task: Task, grace: float, reason: str | None) -> None:
        deadline = clock() + grace
        termination = Termination(clock(), deadline)

        def poll() -> None:
            now = clock()
            for pid, number in termination.signals(process_table.read(self._processes(task)), now):
                processes.send([pid], number)
            pause = max(POLL_INTERVAL, 5 * (clock() - now))  # A huge job must leave us time for the others.
            left = deadline - clock()
            task.timer = self._loop.later(min(pause, left), poll if pause < left else expire)

        def expire() -> None:
            if reason:
                task.log_message(f"killing the job: its grace period of {grace:g} s is over")
            self._kill(task)

        task.interrupted |= task.code is None
        with suppress(OSError):
            if self._directory.read_wrapper_config().get("container"):
                with open(self._directory.deadline(task.pid), "w") as file:
                    file.write(str(deadline))
        if processes.HAS_PROC:
            poll()
        else:
            self._signal(task, signal.SIGTERM)
            self._signal(task, signal.SIGCONT)
            task.timer = self._loop.later(grace, expire)

    def _kill(self, task: Task) -> None:
        task.timer = self._loop.later(0.25, partial(self._kill, task))
        if not self._signal(task, signal.SIGKILL):
            task.log_message("processes of another user are left, which cannot be ended")
            self._end(task)
        elif task in self._lingering:
            self._reap()

    def _kill_for_memory(self, task: Task) -> None:
        self._signal(task, signal.SIGKILL)  # First: under pressure, even writing the log can take long.
        self._stop(task, 0, "its node is out of memory")

    def _processes(self, task: Task) -> list[int]:
        roots = self._roots(task) if task.code is not None else [task.pid, *self._roots(task)]
        return processes.with_descendants(roots)

    def _signal(self, task: Task, number: int) -> bool:
        """Signal all of a task's processes. False if those that are left are another user's."""
        task.interrupted |= task.code is None
        groups = {pid: processes.group_of(pid) for pid in self._processes(task)}
        # The group is signalled as one, which no fork can outrun, and nobody gets a signal twice.
        targets = [pid for pid, group in groups.items() if group != task.pid]
        if task.pid in groups.values() or not processes.HAS_PROC:
            targets.append(-task.pid)
        return processes.send(targets, number) or not targets

    def _reap(self) -> None:
        if self._broadcast and self._broadcast.is_expected:  # Our SIGTERM may come after the one that ended a task.
            self._loop.later(POLL_INTERVAL, self._reap)
            return
        exited = []
        for pid, code, usage in processes.reap(self._identify):
            serial = self._orphans.pop(pid, None)
            task = self._by_pid.pop(pid, None)
            if task is not None and not task.ended:
                task.code = code
                exited.append(task)
                if code:
                    self._meter.on_exit(task)
            if owner := task or (
                serial and next((each for each in self._tasks.values() if each.serial == serial), None)
            ):
                self._meter.on_reaped(owner, usage)
        for task in [*self._lingering, *exited]:
            if task.setup and task.code == 0 and not task.interrupted:
                self._end(task, keep_output=True)
            elif not self._roots(task):
                self._end(task)
            elif task not in self._lingering:
                self._lingering.add(task)
                self._send(task.report())

    def _identify(self, pid: int) -> int | None:
        """The serial number of a child that is no task's first process."""
        if pid not in self._by_pid and pid not in self._orphans:
            self._orphans[pid] = self._marks.serial_of(pid)
        return self._orphans.get(pid)

    def _roots(self, task: Task) -> list[int]:
        """The task's orphans, which we have adopted.

        Its other processes descend from these, or from its first process.
        """
        if not processes.HAS_PROC:
            with suppress(OSError):
                os.killpg(task.pid, 0)
                return [task.pid]
            return []
        roots = []
        for pid in processes.own_children():
            if pid not in self._by_pid:
                serial = self._identify(pid)
                if serial == task.serial or (serial is None and processes.group_of(pid) == task.pid):
                    roots.append(pid)
        return roots

    def _end(self, task: Task, *, keep_output: bool = False) -> None:
        task.end(keep_output=keep_output)
        self._meter.on_end(task)
        if task.timer is not None:
            remove(self._directory.deadline(task.pid))
        self._lingering.discard(task)
        self._send(task.report())
        self._exit_if_done()

    def _stop_all_as_lost(self, grace: float, reason: str) -> None:
        for task in self._tasks.values():
            if not task.ended:
                task.lost |= task.code is None
                self._stop(task, grace, reason)

    def _on_broadcast(self) -> None:
        """Every task has had a SIGTERM already, and a second would cut into its checkpoint. The sender kills it."""
        for task in self._tasks.values():
            if not task.ended and task.code is None and task.timer is None:
                task.lost = task.interrupted = True
                task.log_message("the job got SIGTERM, since its node is being given up")
                task.timer = self._loop.later(math.inf, lambda: None)

    def _shut_down(self) -> None:
        """Stop all tasks because the node is going down. That is not the jobs' failure, whatever they exit with."""
        self._shutting_down = True
        self._send({"op": "goodbye"})
        is_autostop = AutostopState(self._directory).report is not None
        self._stop_all_as_lost(_SHUTDOWN_GRACE, "its node is shutting down" + " (autostop)" * is_autostop)
        self._exit_if_done()

    def _exit_if_done(self) -> None:
        if self._shutting_down and all(task.ended for task in self._tasks.values()):
            self._watchdog.stop()
            self._loop.stop()

    def _upgrade_if_idle(self) -> None:
        """Re-execute with the new code if nothing runs. A setup's daemon counts: closing its pipe would kill it."""
        if self._outdated and not self._tasks and not self._marks.find(daemons=False):
            with suppress(OSError):
                argv = daemons.command(self._directory, "supervisor")
                self._watchdog.stop()
                os.execv(argv[0], [*argv, self._incarnation])

    def _restart_agent_after(self, delay: float) -> None:
        def restart() -> None:
            if not self._directory.is_installed():
                self._shut_down()
            elif not self._shutting_down:
                with suppress(OSError):
                    daemons.spawn(self._directory, "agent")
                self._restart_agent_after(min(delay * 2 + 3, 60))

        cancel(self._restart_timer)
        self._restart_timer = self._loop.later(delay, restart)
