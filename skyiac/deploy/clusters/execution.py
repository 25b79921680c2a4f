"""The jobs that `exec` submits for a command or a file."""

import os
import re
import shlex
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING

from skyiac.client.client import Client
from skyiac.client.job_names import name_of
from skyiac.client.jobs import JobSpec
from skyiac.client.specs import hidden_values
from skyiac.compiler.credentials import is_credential
from skyiac.compiler.diagnostics import Diagnostic, Diagnostics
from skyiac.compiler.environments import DEFAULT
from skyiac.compiler.front.environments import defined_in
from skyiac.compiler.front.job_variables import check_reserved, check_unexpanded
from skyiac.compiler.front.layers import Layer
from skyiac.compiler.overrides import GPU_COUNT, Overrides
from skyiac.compiler.source import Span, without_credentials
from skyiac.compiler.tree import Node
from skyiac.deploy.clusters.connection import Connection
from skyiac.deploy.clusters.plain_notify import with_plain_notify
from skyiac.errors import SkyiacError
from skyiac.loader.layers import file_layers
from skyiac.state.backend import Kind, StackId
from skyiac.state.store import Store

if TYPE_CHECKING:
    from skyiac.compiler.model.document import Loaded

PLAIN_NAME = r"[a-zA-Z0-9]+(?:[._-][a-zA-Z0-9]+)*"
_COMMAND_NAME = "command"
_SCRIPT_VARIABLE = "_SKYIAC_COMMAND"
_LONGEST_SECRET = 120_000  # In bytes. Linux limits a variable to 128 KiB.
_ASSIGNMENT = re.compile(r"[a-zA-Z_][a-zA-Z0-9_]*=")
_ZERO = r"0+(\.0*)?\+?"
_POSITIVE = r"(?=[0.]*[1-9])[0-9]{1,9}(?:\.[0-9]{1,9})?"
_PLAIN_FORMS = {
    "name": PLAIN_NAME,
    "cpus": _POSITIVE,
    "memory": _POSITIVE,
    "gpus": rf"(?i:(?!none$)[a-z][a-z0-9-]*)(?::{_POSITIVE})?|(?={_POSITIVE}$)(?:{GPU_COUNT})",
    "num_nodes": r"[1-9][0-9]{0,2}",
    "priority": r"[0-9]{1,3}|1000",
    "max_runtime": rf"{_POSITIVE}[smh]",
    "preemptible": "True|False",
}
_SECONDS = {"s": 1, "m": 60, "h": 3600}


@dataclass(frozen=True)
class Execution:
    cluster: Connection
    overrides: Overrides
    directory: Path
    report: Callable[[Sequence[Diagnostic]], None]
    warn: Callable[[str], None]

    def of_file(self, path: str) -> list[JobSpec]:
        from skyiac.loader.tasks import load

        specs = self._prepare(lambda overrides: load(path, overrides, cwd=self.directory, command="exec"))
        return [_with_script_as_secret(spec) for spec in specs]

    def of_command(self, words: Sequence[str]) -> list[JobSpec]:
        """Returns the job for a command. One word is a script, and several are an argv."""
        run = words[0] if len(words) == 1 else _as_script(words) if _ASSIGNMENT.match(words[0]) else tuple(words)
        layers = _layers_without_policy(self.directory)
        spec = None if layers is None else plain_job(run, self.overrides)
        if spec := spec and with_plain_notify(spec, layers or ()):
            return [_with_script_as_secret(self._named(spec))]
        from skyiac.loader.tasks import load_data

        script = run if isinstance(run, str) else shlex.join(run)
        task = {"name": _COMMAND_NAME, "run": script}
        specs = self._prepare(lambda overrides: load_data(task, overrides, cwd=self.directory, command="exec"))
        specs = [replace(spec, run=run) if spec.run == script else spec for spec in specs]
        return [_with_script_as_secret(self._named(spec)) for spec in specs]

    def _named(self, spec: JobSpec) -> JobSpec:
        """Names the job after its command, unless a flag or a policy has named it."""
        if self.overrides.name or spec.name != _COMMAND_NAME:
            return spec
        shown = without_credentials(spec.run) if isinstance(spec.run, str) else [*map(without_credentials, spec.run)]
        return replace(spec, name=name_of(shown, hidden_values(spec)) or _COMMAND_NAME)

    def _prepare(self, load: Callable[[Overrides], "Loaded"]) -> list[JobSpec]:
        from skyiac.deploy.clusters.submit import prepare

        # No machine has 0 CPUs, so a task cannot say it; a job can. A policy's own figure still stands.
        reserves_no_cpu = _reserves_no_cpu(self.overrides)
        overrides = replace(self.overrides, cpus="none") if reserves_no_cpu else self.overrides
        # A task always names its accelerator, and policy may depend on which it is.
        is_count = bool(re.fullmatch(GPU_COUNT, overrides.gpus or "")) and overrides.gpus != "0"
        loaded = load(replace(overrides, gpus=f"{self._accelerator()}:{overrides.gpus}") if is_count else overrides)
        irrelevant = {"secret-in-script", *(["unknown-accelerator"] if is_count else [])}
        self.report([found for found in loaded.diagnostics if found.code not in irrelevant])
        specs = prepare(loaded, self.cluster, self.directory, self.warn)
        if is_count and not has_policy(self.directory):
            specs = [replace(spec, accelerator=None) for spec in specs]
        return [replace(spec, cpus=0) if reserves_no_cpu and spec.cpus is None else spec for spec in specs]

    def _accelerator(self) -> str:
        """Returns the accelerator of which the cluster has the most."""
        with Client(self.cluster.nodes[0], self.cluster.name) as client:
            kinds = Counter(device.name for node in client.info().nodes for device in node.hardware.devices)
        if not kinds:
            raise SkyiacError("never-fits", f"cluster {self.cluster.name} has no accelerators", "leave out `--gpus`")
        return kinds.most_common(1)[0][0]


def environment_of(store: Store, cluster: str, directory: Path) -> str | None:
    """Returns the environment whose policy holds for work on a cluster, if the config here has it."""
    name = store.last_seen(StackId(Kind.CLUSTER, cluster)).environment
    return name if name != DEFAULT and name in defined_in(file_layers(directory, directory, Diagnostics())) else None


def has_policy(directory: Path) -> bool:
    return _layers_without_policy(directory) is None


def _layers_without_policy(directory: Path) -> list[Layer] | None:
    """Returns the config's layers, unless one has a policy or cannot be read."""
    diagnostics = Diagnostics()
    layers = file_layers(directory, directory, diagnostics)
    has_rules = any(layer.node.get(key) for layer in layers for key in ("admin_policy", "policy", "environments"))
    return None if has_rules or any(diagnostics) else layers


def plain_job(run: str | Sequence[str], overrides: Overrides) -> JobSpec | None:
    """Returns the job without importing the task's models, which takes longer than all the rest of `exec`.

    None unless each flag has its plainest form. The loader then reads them, and says what is wrong with any.
    """
    reserves_no_cpu = _reserves_no_cpu(overrides)
    defaults = vars(Overrides())
    given = {name: value for name, value in vars(overrides).items() if value != defaults[name]}
    flags = given.keys() - {"envs", "secrets", "environment"} - ({"cpus"} if reserves_no_cpu else set())
    if not all(name in _PLAIN_FORMS and re.fullmatch(_PLAIN_FORMS[name], str(given[name])) for name in flags):
        return None
    secrets = {name: value for name, value in overrides.secrets.items() if value is not None}
    if not run or secrets != overrides.secrets or not _are_plain(overrides):
        return None
    gpus = overrides.gpus or ""
    accelerator, _, count = (f":{gpus}" if re.fullmatch(GPU_COUNT, gpus) else gpus).partition(":")
    limit = overrides.max_runtime
    return JobSpec(
        run,
        name=overrides.name or _COMMAND_NAME,
        envs={name: value for name, value in overrides.envs.items() if name not in secrets},
        secrets=secrets,
        cpus=0 if reserves_no_cpu else float(overrides.cpus) if overrides.cpus else None,
        memory_gib=float(overrides.memory or 0),
        accelerator=accelerator or None,
        accelerator_count=float(count or 1) if gpus else None,
        num_nodes=overrides.num_nodes or 1,
        priority=given.get("priority", JobSpec.priority),
        preemptible=bool(overrides.preemptible),
        max_runtime=float(limit[:-1]) * _SECONDS[limit[-1]] if limit else None,
    )


def _are_plain(overrides: Overrides) -> bool:
    """Whether the loader would have no diagnostics for the variables."""
    found = Diagnostics()
    for name, value in {**overrides.envs, **overrides.secrets}.items():
        node = Node(value, Span(origin="--env"))
        check_reserved(name, node, found, has_gpus=bool(overrides.gpus))
        check_unexpanded(name, node, (), found, is_path=False)
    return not any(found) and not any(is_credential(*env) for env in overrides.envs.items())


def _as_script(argv: Sequence[str]) -> str:
    """Returns a script that keeps each word exactly, and treats leading `NAME=value` words as a shell does."""
    assignments = list(takewhile(_ASSIGNMENT.match, argv))
    quoted = (f"{name}={shlex.quote(value)}" for name, _, value in (each.partition("=") for each in assignments))
    return " ".join([*quoted, *map(shlex.quote, argv[len(assignments) :])])


def _with_script_as_secret(spec: JobSpec) -> JobSpec:
    """Moves a script that holds a credential into the job's secrets, since the queue stores scripts in clear."""
    script = spec.run if isinstance(spec.run, str) else shlex.join(spec.run)
    if len(os.fsencode(script)) > _LONGEST_SECRET or without_credentials(script) == script:
        return spec
    run = f'eval "unset {_SCRIPT_VARIABLE}; ${_SCRIPT_VARIABLE}"'
    return replace(spec, run=run, secrets={**spec.secrets, _SCRIPT_VARIABLE: script})


def _reserves_no_cpu(overrides: Overrides) -> bool:
    return bool(re.fullmatch(_ZERO, overrides.cpus or ""))
