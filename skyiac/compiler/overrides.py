"""The values that the command line, or a caller, sets in place of a task file's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from skyiac.compiler.source import Span

DOWN_FLAG = Span(origin="--down")
IDLE_FLAG = Span(origin="-i")
"""The spans of an autostop that a flag asks for."""

NOT_KNOWN_YET = "<output>"
"""The value that the compiler and policy code see for an env that is another resource's output."""
GPU_COUNT = r"[0-9]{1,2}(?:\.[0-9]{1,9})?|\.[0-9]{1,9}"
"""A `--gpus` that names no accelerator. A larger number may be a name, such as 4090."""


@dataclass(frozen=True)
class Overrides:
    """Values that override a task file's.

    Each is written as its flag takes it, and checked like the key that it replaces.
    """

    name: str | None = None
    infra: str | None = None
    gpus: str | None = None
    """`none` or `0` removes the file's accelerators."""
    cpus: str | None = None
    memory: str | None = None
    num_nodes: int | None = None
    use_spot: bool | None = None
    workdir: str | None = None
    priority: int | None = None
    preemptible: bool | None = None
    max_runtime: str | None = None
    idle_minutes: int | None = None
    down: bool = False
    """Autodown in place of autostop: at once, unless `idle_minutes` is given too."""
    no_service: bool = False
    """Whether a file with `service` is a plain cluster, which runs the task as its job."""
    envs: Mapping[str, str] = field(default_factory=dict, repr=False)  # Some may turn out to be secrets.
    secrets: Mapping[str, str | None] = field(default_factory=dict, repr=False)
    """None makes the name a secret without giving it a value."""
    env_files: Sequence[str] = ()
    secret_files: Sequence[str] = ()
    config: Sequence[str] = ()
    """Each is `KEY=VALUE`, with a dotted key and a YAML value, or the path of a config file."""
    environment: str | None = None
    """One of the config's `environments`."""
