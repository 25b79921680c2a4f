"""What a node does before it is stopped or deleted: it delivers its outbox, and runs the cluster's hooks.

Each step has a time limit, and no failure holds the node up.
"""

from __future__ import annotations

import os
import time
from contextlib import nullcontext, suppress

from skyiac.runtime import daemons, processes
from skyiac.runtime.autostop_state import AutostopState
from skyiac.runtime.directory import AgentDirectory, Settings, remove
from skyiac.runtime.notifications.outbox import CALLBACK_LANE, READY, STAGED, Outbox, lane_of
from skyiac.runtime.wire import Message

_WEBHOOK_WAIT, _CALLBACK_WAIT = 20, 60
_PREEMPTION_SECONDS = 25  # Kubernetes, and the clouds for a spot machine, allow 30 s.
_REPEAT_SECONDS = 600
"""A teardown that is tried again within this time does not run its hooks again."""
_PLANNED = ("stop", "down")


def main(path: str, event: str) -> None:
    """`teardown AGENT_DIR EVENT`, for autostop."""
    directory = AgentDirectory(path)
    daemons.daemonize(directory, "teardown")  # One of an earlier agent may still run: the hooks have their own lock.
    prepare(path, event)


def is_needed(directory: AgentDirectory, settings: Settings) -> bool:
    return bool(settings.hooks or Outbox(directory).names(STAGED, READY))


def prepare(agent_dir: str, event: str) -> list[str]:
    """Get the node ready for `stop` or `down`, and return what went wrong."""
    return run_hooks(agent_dir, event) + deliver_outbox(AgentDirectory(agent_dir))


def run_hooks(agent_dir: str, event: str) -> list[str]:
    """Run the head's hooks for `stop` or `down`. A worker only notes that its shutdown is no preemption."""
    from skyiac.runtime.programs import locked

    directory = AgentDirectory(agent_dir)
    if not (directory.is_installed() and (settings := directory.read_settings()).hooks):
        return []
    lock = f"{directory.local}/hooks"
    with suppress(OSError):  # On a full disk they run without the lock.
        os.makedirs(lock, exist_ok=True)
    with locked(lock) if os.path.isdir(lock) else nullcontext():
        return _run_once(directory, settings, event)


def deliver_outbox(directory: AgentDirectory) -> list[str]:
    """Give the waiting messages a last chance, and return what went wrong lately."""
    outbox, started_at = Outbox(directory), time.monotonic()
    if not directory.is_installed() or AutostopState(directory).is_halted:
        return []
    while names := outbox.names(STAGED, READY):
        has_callbacks = any(lane_of(name).startswith(CALLBACK_LANE) for name in names)
        if time.monotonic() - started_at > (_CALLBACK_WAIT if has_callbacks else _WEBHOOK_WAIT):
            break
        outbox.hurry()
        if directory.holder("agent") is None:  # Otherwise it looks after the sender.
            outbox.start_sender()
        time.sleep(0.1)
    left = [f"notifications or callbacks that were still waiting: {len(names)}"] if names else []
    return [*outbox.problems(_REPEAT_SECONDS), *left]


def on_boot(directory: AgentDirectory) -> None:
    for event in _PLANNED:
        remove(_marker(directory, event))


def on_shutdown(directory: AgentDirectory) -> None:
    """Run the hooks for a preemption, unless skyiac itself shuts the node down."""
    is_planned = AutostopState(directory).report or any(_has_run(directory, event) for event in _PLANNED)
    if directory.is_installed() and not is_planned:
        _run_hooks(directory, directory.read_settings(), "preemption", _PREEMPTION_SECONDS)


def _run_once(directory: AgentDirectory, settings: Settings, event: str) -> list[str]:
    state, started_at = AutostopState(directory), time.time()
    if _has_run(directory, event, since=state.idle_since):
        return []
    if state.is_halted:
        is_skipped = settings.rank == 0 and _hooks_for(settings, event) and (state.report or {}).get("state") != event
        return [f"the `{event}` hooks did not run, since the cluster is stopped"] if is_skipped else []
    problems = _run_hooks(directory, settings, event) if settings.rank == 0 else []
    with suppress(OSError), open(_marker(directory, event), "w"):
        os.utime(_marker(directory, event), (started_at, started_at))
    return problems


def _has_run(directory: AgentDirectory, event: str, since: float = 0) -> bool:
    """Whether the event's hooks started after `since`, and ended just now or just before autostop fired."""
    try:
        marker = os.stat(_marker(directory, event))
    except OSError:
        return False
    report = AutostopState(directory).report
    return marker.st_mtime >= since and marker.st_ctime > (report["at"] if report else time.time()) - _REPEAT_SECONDS


def _run_hooks(directory: AgentDirectory, settings: Settings, event: str, limit: float = float("inf")) -> list[str]:
    if not (hooks := _hooks_for(settings, event)):
        return []
    from skyiac.runtime import user_scripts

    log, deadline, problems = f".sky/hooks/{event}.log", time.monotonic() + limit, []
    remove(f"{settings.home}/{log}")
    processes.Marks(directory.path).apply(processes.DAEMON)  # So that what a hook leaves behind ends with the node.
    for number, hook in enumerate(hooks, 1):
        if (timeout := min(hook["timeout"], deadline - time.monotonic())) <= 0:
            break
        if problem := user_scripts.run(directory, hook["run"], {"SKYPILOT_HOOK_EVENT": event}, log, timeout):
            last = _last_line(f"{settings.home}/{log}")
            problems.append(f"`{event}` hook {number} {problem}" + (f"; its log ends with: {last}" if last else ""))
    return problems


def _hooks_for(settings: Settings, event: str) -> list[Message]:
    return [hook for hook in settings.hooks or () if event in hook["events"]]


def _marker(directory: AgentDirectory, event: str) -> str:
    return f"{directory.path}/hooks-ran.{event}"


def _last_line(path: str) -> str:
    with suppress(OSError), open(path, "rb") as file:
        file.seek(max(os.path.getsize(path) - 300, 0))
        return file.read(300).decode(errors="replace").strip().rpartition("\n")[2]
    return ""
