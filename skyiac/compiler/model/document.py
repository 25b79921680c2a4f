"""The result of loading one file."""

from dataclasses import dataclass, field
from typing import Any, Literal

from skyiac.compiler.diagnostics import Diagnostic
from skyiac.compiler.model.config import Config
from skyiac.compiler.model.group import Group
from skyiac.compiler.model.task import Task
from skyiac.compiler.model.volume import VolumeSpec

Kind = Literal["task", "pipeline", "service", "volume"]


@dataclass(frozen=True)
class PolicyChange:
    """One value that policy code changed. `None` stands for no value, and a secret's is never here."""

    policy: str
    path: str
    before: Any
    after: Any


@dataclass(frozen=True)
class Loaded:
    """A file that can be deployed: its tasks in order, or its volume."""

    kind: Kind
    name: str | None
    """The name of the pipeline, task or volume, else one made from the file's stem."""
    tasks: tuple[Task, ...] = ()
    volume: VolumeSpec | None = None
    configs: tuple[Config, ...] = ()
    """The config in force for each task, or for the volume."""
    secrets: dict[str, str | None] = field(default_factory=dict, repr=False)
    """Each secret of any task. One that nothing gave a value is None; `task.span("secrets", name)` is its place."""
    policy_changes: tuple[PolicyChange, ...] = ()
    diagnostics: tuple[Diagnostic, ...] = ()
    """Warnings and notes."""
    given_envs: dict[str, str] = field(default_factory=dict, repr=False)
    """What `--env` and `--env-file` gave, less the secrets."""
    given_settings: tuple[str, ...] = ()
    """The keys that `--config` set."""
    substitutions: tuple[tuple[str, str, str], ...] = field(default=(), repr=False)
    """The name, the original text and the resulting text of each substitution of one of `given_envs`."""
    shared_config: Config | None = None
    """For a service's front, which no edit of the file may change: the config less the keys that the task sets."""
    group: Group | None = None
    """Set if the tasks are a job group, or the task is a member of one."""
    environment: str | None = None
    """None is the default one. `name`, and the names of the volumes that the tasks mount, are full names in it."""
    bases: dict[str, str] = field(default_factory=dict, repr=False)
    """The text of each file that it extends, by resolved path."""

    @property
    def shown_text(self) -> str:
        """The file with its secrets masked, or nothing if there is no file."""
        source = (self.volume or self.tasks[0]).span().source
        return "\n".join(map(source.shown_line, range(1, len(source.lines) + 1))) if source else ""

    @property
    def config(self) -> Config:
        return self.configs[0]
