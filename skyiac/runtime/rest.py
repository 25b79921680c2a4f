"""How a node goes to rest when its cluster is idle, and wakes again. The target's own part is in the plan's scripts."""

from __future__ import annotations

import json
import os
import time
from contextlib import suppress

from skyiac.runtime.directory import AgentDirectory, Settings, read_text, remove, write_durably
from skyiac.runtime.wire import Message

_AWAKE_AFTER_WAKING = 120
"""Seconds in which whoever woke the node can bring it work."""
_SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class Rest:
    """Kept in files, so that it outlasts the agent."""

    def __init__(self, directory: AgentDirectory) -> None:
        self._awake = f"{directory.path}/awake-until"
        self._mark = f"{directory.path}/rest.json"
        self._last_mark = f"{directory.path}/last-rest.json"
        self._halted = f"{directory.path}/halted"

    @property
    def awake_until(self) -> float:
        """Idle time counts from here."""
        return os.path.getmtime(self._awake) if os.path.exists(self._awake) else 0

    def keep_awake(self, seconds: float = 0) -> None:
        """The time is the file's own, which a full disk can still take."""
        with suppress(OSError):
            os.close(os.open(self._awake, os.O_WRONLY | os.O_CREAT, 0o600))
            os.utime(self._awake, (time.time() + seconds,) * 2)

    def note_activity(self) -> None:
        if self.awake_until < time.time():
            self.keep_awake()

    def allow_for_jump(self, seconds: float) -> None:
        """The clock has jumped by so much. Idle time starts anew, since it may have been noted before or after."""
        self.keep_awake(min(max(self.awake_until + seconds - time.time(), 0), _AWAKE_AFTER_WAKING))

    @property
    def mark(self) -> Message | None:
        """Set from the moment that the node is to halt."""
        return _read(self._mark)

    def begin(self, mark: Message) -> None:
        """A job that filled the disk must not keep the node billing, and an empty file takes no room."""
        try:
            write_durably(self._mark, json.dumps(mark).encode())
        except OSError:
            with suppress(OSError):
                write_durably(self._mark, b"")

    @property
    def is_halted(self) -> bool:
        """No daemon starts on a halted node."""
        return os.path.exists(self._halted)

    def set_halted(self) -> None:
        write_durably(self._halted, b"")

    def wake(self) -> None:
        self.keep_awake(_AWAKE_AFTER_WAKING)
        with suppress(OSError):
            os.replace(self._mark, self._last_mark)
        remove(self._halted)

    def describe(self) -> Message:
        return {"rest": self.mark, "last_rest": _read(self._last_mark), "is_kept_awake": self.awake_until > time.time()}


def make_mark(state: str, at: float, jobs: dict[str, str]) -> Message:
    """What `skyiac.client.status_report.StatusReport` reads."""
    return {"format": 1, "state": state, "at": at, "jobs": jobs}


def script_environment(directory: AgentDirectory, settings: Settings, mark: Message) -> dict[str, str]:
    return {
        "PATH": _SYSTEM_PATH,
        **os.environ,
        "SKYIAC_AGENT_DIR": directory.path,
        "SKYIAC_PYTHON": settings.python,
        "SKYIAC_RANK": str(settings.rank),
        "SKYIAC_MARK": json.dumps(mark, separators=(",", ":")),
    }


def _read(path: str) -> Message | None:
    if (text := read_text(path)) is None:
        return None
    mark: Message = json.loads(text) if text else make_mark("stop", os.path.getmtime(path), {})
    return mark
