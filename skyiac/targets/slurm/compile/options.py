"""The user's options for `sbatch`, from every level of the config."""

from typing import NamedTuple

from skyiac.compiler.diagnostics import Span
from skyiac.compiler.model.base import Model
from skyiac.targets.slurm.config import SlurmConfig

_SHORT = {"A": "account", "C": "constraint", "q": "qos", "t": "time"}
_FROM_THE_TASK = {
    "nodes": "`num_nodes`",
    "partition": "`infra`",
    "cpus-per-task": "`resources.cpus`",
    "cpus-per-gpu": "`resources.cpus`",
    "mem": "`resources.memory`",
    **dict.fromkeys(("gres", "gpus", "gpus-per-node", "gpus-per-task"), "`resources.accelerators`"),
    **dict.fromkeys(("requeue", "no-requeue"), "`resources.job_recovery`"),
}
_OURS = (
    "array", "chdir", "clusters", "error", "export", "export-file", "get-user-env", "input", "job-name", "no-kill",
    "ntasks", "ntasks-per-node", "open-mode", "output", "parsable", "quiet", "signal", "test-only", "wait",
    "wait-all-nodes", "wrap",
)  # fmt: skip


class Option(NamedTuple):
    value: str | None
    """None is a flag."""
    span: Span


def options_for(settings: SlurmConfig, cluster: str, partition: str) -> dict[str, Option]:
    """Return the options by their long names.

    A more specific level wins, and a task or a flag wins over any config file. `quota` wins over `sbatch_options`.
    """
    options, quotas = [], []
    for level in settings.levels(cluster, partition):
        for name, value in level.sbatch_options.items():
            options.append(
                (_SHORT.get(name, name.replace("_", "-")), *_as_written(value, level, "sbatch_options", name))
            )
        for key, name in (("queue", "qos"), ("account", "account")):
            if (value := getattr(level.quota, key)) is not None:
                quotas.append((name, *_as_written(value, level, "quota", key)))
    merged = {
        name: (value, span)
        for group in (options, quotas)
        for name, value, span in sorted(group, key=lambda each: not (each[2].file and each[2].origin))
    }
    return {
        name: Option(None if value is True else str(value), span)
        for name, (value, span) in merged.items()
        if value is not None and value is not False
    }


def why_reserved(name: str) -> str | None:
    """Return why an option is not the user's to set. `sbatch` takes any unique start of a name."""
    for own in (name, *_FROM_THE_TASK, *_OURS):
        if own.startswith(name) and own in _FROM_THE_TASK:
            return f"it comes from {_FROM_THE_TASK[own]}"
        if own.startswith(name) and own in _OURS:
            return "skyiac needs to set it, or to leave it out"
    return None


def _as_written(value: object, level: Model, *path: str) -> tuple[object, Span]:
    """Return a number as its text, since YAML reads the account `0123` as 83."""
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    node = level.node.get(*path)
    return (is_number and node and node.text) or value, level.span(*path)
