"""A job as it was submitted. Everything is validated here, so that nothing stored can break the agent later."""

from __future__ import annotations

import math
import re
from _blake2 import blake2b  # The same as hashlib's, without the 4 MB of OpenSSL that hashlib loads.
from functools import lru_cache
from typing import Any, Callable, Mapping, NamedTuple, Sequence

from skyiac.runtime.ranges import Ranges
from skyiac.runtime.scheduler.resources import WHOLE, Demand, Files
from skyiac.runtime.wire import MAX_JOBS, AgentError

_MAX_WORD = 128 * 1024 - 1  # Linux's limit for one argument, or one `NAME=value`.
_MAX_SCRIPT = 4 << 20
_MAX_LABEL = 256
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


class Spec(NamedTuple):
    """A job's spec. It is stored as JSON without its defaults: a field may be added, but no default may change."""

    run: str | Sequence[str] = ""
    setup: str | None = None
    envs: Mapping[str, str] = {}
    cpus: float | None = None
    memory_gib: float = 0
    accelerator: str | None = None
    accelerator_count: float | None = None
    num_nodes: int = 1
    preemptible: bool = False
    max_runtime: float | None = None
    grace: float = 30
    max_restarts: int = 0
    recover_on_exit_codes: Sequence[int] = ()
    version: str | None = None
    """The version of its files. It is empty if the cluster had none, and None for a job that predates file versions."""
    setup_key: str | None = None
    after: Sequence[int] = ()
    """The jobs that it superseded, and that must have ended before it starts."""
    after_success: Ranges = ()
    after_end: Ranges = ()
    grid: Sequence[str] = ()
    """The variables for which each job of its sweep has its own value."""
    max_parallel: int | None = None
    secret_names: Sequence[str] = ()
    min_gpu_utilization: Mapping[str, float] | None = None
    notify: Sequence[str] | None = None
    event_callback: str | None = None
    terminal: bool = False
    restarts_always: bool = False
    builtin: bool = False
    """Whether `run` is a command of the zipapp, with its arguments."""

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Spec:
        return cls(**{name: value for name, value in data.items() if name in cls._fields})

    def demand(self, largest_cpus: int, files: Files | None, *, needs_setup: bool) -> Demand:
        count = self.accelerator_count if self.accelerator_count is not None else int(self.accelerator is not None)
        return _interned(
            Demand(
                cpus=min(WHOLE // 2, largest_cpus) if self.cpus is None else round(self.cpus * WHOLE),
                memory=round(self.memory_gib * 1024),
                devices=math.ceil(count),
                share=max(int(count * WHOLE + 1e-6), 1) if 0 < count < 1 else WHOLE,
                kind=self.accelerator.upper() if self.accelerator and count else None,
                nodes=self.num_nodes,
                preemptible=self.preemptible,
                duration=math.inf if self.max_runtime is None or needs_setup else self.max_runtime + self.grace,
                files=files,
            )
        )

    def setup_digest(self) -> str | None:
        """A hash of all that the setup can read: the script, every variable, and `setup_key` or else the files."""
        if not self.setup or self.setup.isspace():
            return None
        inputs = self.setup, sorted(self.envs.items()), self.setup_key or self.version
        return blake2b(ascii(inputs).encode(), digest_size=16).hexdigest()


@lru_cache(maxsize=256)
def _interned(demand: Demand) -> Demand:
    """One shared object for all equal demands."""
    return demand


def check(field: str, value: object) -> None:
    if field not in _RULES:
        hint = "`skyiac up` installs the agent that goes with this version of skyiac"
        raise AgentError("agent-mismatch", f"the cluster's agent does not know a job's `{field}`", hint)
    is_valid, expectation = _RULES[field]
    if not is_valid(value):
        shown = f", not {value!r}" if isinstance(value, (int, float)) else ""
        raise AgentError("invalid-job", f"a job's `{field}` must be {expectation}{shown}")


def _is_text(value: object, limit: int) -> bool:
    try:
        return isinstance(value, str) and "\0" not in value and len(value.encode(errors="surrogateescape")) <= limit
    except UnicodeError:
        return False


def _is_run(value: object) -> bool:
    if isinstance(value, list):
        return bool(value) and all(_is_text(word, _MAX_WORD) for word in value)
    return _is_text(value, _MAX_SCRIPT)


def _are_variables(value: object) -> bool:
    return isinstance(value, dict) and all(
        _VARIABLE.fullmatch(name) and _is_text(text, _MAX_WORD - len(name) - 1) for name, text in value.items()
    )


def _integer(low: int, high: int) -> tuple[Callable[[Any], bool], str]:
    return lambda value: type(value) is int and low <= value <= high, f"a whole number from {low} to {high}"


def _amount(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value < 1e12


def _list_of(is_valid: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, list) and all(map(is_valid, value))


def _are_names(value: Any) -> bool:
    return isinstance(value, list) and _are_variables(dict.fromkeys(value, "")) and len(set(value)) == len(value)


def _are_ranges(value: Any) -> bool:
    is_pair = _list_of(lambda each: _list_of(lambda end: type(end) is int)(each) and len(each) == 2)
    return is_pair(value) and all(a <= b for a, b in value) and sum(b - a + 1 for a, b in value) <= MAX_JOBS


def _is_threshold(value: Any) -> bool:
    is_map = isinstance(value, dict) and value.keys() == {"percent", "window"} and all(map(_amount, value.values()))
    return is_map and 0 < value["percent"] <= 100 and value["window"] > 0


_FLAG = lambda value: isinstance(value, bool), "true or false"
_RANGES = _are_ranges, f"at most {MAX_JOBS:,} job ids"
_LABEL = lambda value: _is_text(value, _MAX_LABEL), f"text of at most {_MAX_LABEL} bytes"
_SCRIPT = lambda value: _is_text(value, _MAX_SCRIPT), "text of at most 4 MiB, with no NUL"
_AMOUNT = _amount, "a number, 0 or more"
_VARIABLES = _are_variables, "a map from shell variables' names to text of less than 128 KiB, with no NUL"
_RULES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "run": (_is_run, "a script of at most 4 MiB, or a list of words of less than 128 KiB, with no NUL"),
    "setup": _SCRIPT,
    "envs": _VARIABLES,
    "secrets": _VARIABLES,
    "params": _VARIABLES,
    "cpus": _AMOUNT,
    "memory_gib": _AMOUNT,
    "accelerator": _LABEL,
    "accelerator_count": _AMOUNT,
    "num_nodes": _integer(1, 100_000),
    "num_jobs": _integer(1, MAX_JOBS),
    "max_parallel": _integer(1, MAX_JOBS),
    "grid": (_are_names, "a list of different shell variables' names"),
    "after_success": _RANGES,
    "after_end": _RANGES,
    "depends_on": (_list_of(_integer(0, MAX_JOBS)[0]), "a list of places in the submission"),
    "min_gpu_utilization": (_is_threshold, "a `percent` above 0 and up to 100, and a `window` of seconds above 0"),
    "notify": (_list_of(_LABEL[0]), "a list of events"),
    "event_callback": _SCRIPT,
    "terminal": _FLAG,
    "restarts_always": _FLAG,
    "builtin": _FLAG,
    # Halves keep the order of SkyPilot's 2,001 priorities.
    "priority": (lambda value: _amount(value) and value <= 1000 and value % 0.5 == 0, "from 0 to 1000"),
    "preemptible": _FLAG,
    "max_runtime": (lambda value: _amount(value) and value > 0, "a number of seconds above 0"),
    "grace": _AMOUNT,
    "max_restarts": _integer(0, 1 << 31),
    "recover_on_exit_codes": (_list_of(_integer(0, 255)[0]), "a list of exit codes from 0 to 255"),
    "name": _LABEL,
    "user": _LABEL,
    "key": _LABEL,
    "version": _LABEL,
    "setup_key": _LABEL,
    "entrypoint": _SCRIPT,
    "yaml": _SCRIPT,
}
