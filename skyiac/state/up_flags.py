"""The flags of the `up` that wrote a stack's record, which stores them as the words of a command line."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

_REPEATED = {"envs": "--env", "env_files": "--env-file", "settings": "--config"}


@dataclass(frozen=True)
class UpFlags:
    """Each field is the flag of that name. They are stored in this order."""

    cluster: str | None = None
    name: str | None = None
    infra: str | None = None
    gpus: str | None = None
    cpus: str | None = None
    memory: str | None = None
    num_nodes: str | None = None
    workdir: str | None = None
    priority: str | None = None
    idle_minutes: str | None = None
    rerun: bool = False
    down: bool = False
    use_spot: bool = False
    no_use_spot: bool = False
    no_service: bool = False
    envs: tuple[str, ...] = ()
    """Names only, as for `settings`: the values may be secrets."""
    env_files: tuple[str, ...] = ()
    settings: tuple[str, ...] = ()

    @property
    def sets_autostop(self) -> bool:
        return self.down or self.idle_minutes is not None

    def to_words(self) -> list[str]:
        return [word for each in fields(self) for word in _words(each.name, getattr(self, each.name))]

    @classmethod
    def from_words(cls, words: Sequence[str]) -> "UpFlags":
        given = [word.partition(" ") for word in words]
        found: dict[str, Any] = {}
        for each in fields(cls):
            if values := tuple(value for flag, _, value in given if flag == _flag(each.name)):
                found[each.name] = values if each.name in _REPEATED else each.default is False or values[0]
        return cls(**found)

    def dropped_in(self, later: "UpFlags") -> "UpFlags":
        """Returns the flags that shaped the task and that `later` lacks. Another value of a flag counts as the flag."""
        dropped: dict[str, Any] = {
            each.name: getattr(self, each.name) for each in fields(self) if getattr(later, each.name) == each.default
        }
        dropped["envs"] = tuple(name for name in self.envs if name not in later.envs)
        dropped["settings"] = tuple(key for key in self.settings if key not in later.settings)
        # These are meant for one `up`, or stay in force without being repeated.
        return replace(UpFlags(**dropped), rerun=False, down=False, no_service=False, idle_minutes=None)


def _flag(name: str) -> str:
    return _REPEATED.get(name, f"--{name.replace('_', '-')}")


def _words(name: str, value: str | bool | tuple[str, ...] | None) -> Iterator[str]:
    if value is True:
        yield _flag(name)
    elif isinstance(value, str | tuple):
        yield from (f"{_flag(name)} {each}" for each in ([value] if isinstance(value, str) else value))
