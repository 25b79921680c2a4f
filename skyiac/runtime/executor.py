"""Carries out the head's commands on this node, which may be the head itself or a worker."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import Callable, Sequence

from skyiac.runtime import daemons
from skyiac.runtime.channel import Channel
from skyiac.runtime.checkout_process import CheckoutProcesses
from skyiac.runtime.directory import AgentDirectory, Settings, read_text, remove, write_durably
from skyiac.runtime.launch import TASK_VARIABLE, Launcher, state_directory
from skyiac.runtime.logs import LogWriter
from skyiac.runtime.loop import Loop
from skyiac.runtime.server import Call
from skyiac.runtime.wire import Message

_CANNOT_SAMPLE = "it measures nothing until all that ran on it before skyiac was upgraded has ended"


class Executor:
    """The agent's link to its supervisor.

    A command can be lost. Then a `hello` follows, with the state of every task, and the head repeats the command.
    """

    def __init__(
        self, loop: Loop, directory: AgentDirectory, settings: Settings, on_event: Callable[[Message], object]
    ) -> None:
        self._loop = loop
        self._directory = directory
        self._settings = settings
        self._on_event = on_event
        self._launcher = Launcher(directory, settings)
        self._setup_marker = f"{state_directory(settings.home)}/setup"
        self._for_every_task: Message = {"node_memory": int(settings.members[settings.rank].memory_gib * (1 << 30))}
        if directory.read_wrapper_config().get("container"):
            self._for_every_task["in_container"] = True
        self._incarnation: str | None = None
        self._can_sample = True
        self._lease: Message | None = None
        self._checkouts = CheckoutProcesses(loop, directory, on_event)
        self._connect()

    def send(self, command: Message, payload: bytes = b"") -> None:
        op = command["op"]
        if op in CheckoutProcesses.OPS:
            self._checkouts.send(command, payload)
            return
        if op == "sample" and self._incarnation and not self._can_sample:
            node = {"problem": _CANNOT_SAMPLE}
            self._on_event({"op": "usage", "request": command["request"], "tasks": {}, "node": node})
        elif op == "launch":
            # A launch for a supervisor that has died already counts as lost, so it must not start.
            if command["incarnation"] != self._incarnation:
                return
            command = self._prepare(command)
            if TASK_VARIABLE not in command.get("env", ()):  # Otherwise the job wrapper reports the start.
                self._on_event({"op": "started", "task": command["task"]})
        elif op == "lease":
            self._lease = command
        self._supervisor.send(command)

    def on_task_started(self, call: Call) -> Message:
        self._on_event({"op": "started", "task": call.request["task"]})
        return {}

    def get_lease(self, _: Call) -> Message:
        return self._lease or {}

    def flush(self) -> None:
        self._supervisor.flush()

    def request_hello(self) -> None:
        self._supervisor.send({"op": "hello", "digest": self._settings.digest})

    def _connect(self) -> None:
        stream = daemons.connect(self._directory, "supervisor")
        self._supervisor = Channel(self._loop, stream, self._on_message, self._on_close)
        if self._lease is not None:
            self._supervisor.send(self._lease)
        self.request_hello()

    def _on_close(self) -> None:
        self._incarnation = None
        self._on_event({"op": "goodbye"})
        self._loop.later(0.1, self._connect)

    def _on_message(self, event: Message, _: bytes) -> None:
        if event["op"] == "report":
            self._record_setup(event)
        elif event["op"] == "hello":
            self._incarnation, self._can_sample = event["incarnation"], event.get("can_sample", False)
            for report in event["tasks"]:
                self._record_setup(report)
            event["setup"] = read_text(self._setup_marker)
        self._on_event(event)

    def _prepare(self, command: Message) -> Message:
        key, cwd = command["task"], command.get("cwd", self._launcher.workdir)
        launch = {
            "op": "launch",
            "task": key,
            "setup": command["setup"],
            "cwd": cwd,
            "log": f"{self._directory.logs}/{key}",
            "log_limit": self._settings.log_limit,
            **self._for_every_task,
            **command.get("limits", {}),
        }
        notes = command.get("notes", ())
        if not self._can_sample and launch.get("gpus", {}).get("idle_below"):
            notes = [*notes, f"min_gpu_utilization is not applied on this node: {_CANNOT_SAMPLE}"]
        if notes:
            add_notes(f"{self._directory.logs}/{key}", self._settings.log_limit, notes)
        if "problem" in command:
            return {**launch, "problem": command["problem"]}
        if command.get("builtin"):
            launch.pop("in_container", None)
            launch["argv"], launch["env"] = self._launcher.prepare_builtin(command["run"], command["env"])
            return launch
        if command["setup"]:
            remove(self._setup_marker)
        try:
            launch["argv"], launch["env"] = self._launcher.prepare(key, command["run"], command["env"], cwd)
        except (OSError, ValueError) as error:
            launch["problem"] = str(error)
        return launch

    def _record_setup(self, report: Message) -> None:
        if report["setup"] and report["code"] == 0 and not report["interrupted"]:
            with suppress(OSError):  # At worst the setup runs again.
                os.makedirs(os.path.dirname(self._setup_marker), exist_ok=True)
                write_durably(self._setup_marker, report["setup"].encode())


def add_notes(log: str, limit: int, notes: Sequence[str]) -> None:
    """Write to the log of a task that has not started, or has ended."""
    writer = LogWriter(log, limit)
    writer.write("".join(f"skyiac: {note}\n" for note in notes).encode(errors="replace"))
    writer.close()
