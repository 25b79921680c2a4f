"""Checks one task's tree, and builds a `Task`."""

from skyiac.compiler.credentials import holds_credential
from skyiac.compiler.diagnostics import Diagnostics
from skyiac.compiler.front.candidates import expand
from skyiac.compiler.front.decode import decode
from skyiac.compiler.front.job_variables import check_reserved, check_unexpanded
from skyiac.compiler.front.paths import check_destinations, warn_of_login
from skyiac.compiler.front.service import check_serving
from skyiac.compiler.front.storage import sort_file_mounts
from skyiac.compiler.front.substitution import substitute, substitutions
from skyiac.compiler.front.volumes import host_paths, volume_mounts
from skyiac.compiler.model.mounts import GitWorkdir
from skyiac.compiler.model.task import Task, TaskBasics
from skyiac.compiler.model.task_file import TaskFile
from skyiac.compiler.tree import Node

_BLANK = Task.model_construct()


def check_task(node: Node, diagnostics: Diagnostics) -> Task:
    """Build a `Task` from a tree that `separate_secrets` returned. After an error, the task lacks the invalid parts."""
    in_paths = {name for name, _, _ in substitutions(node)}
    node = substitute(node, diagnostics)
    spec = decode(TaskFile, node, diagnostics)
    if spec is None:
        return _BLANK
    mounts = sort_file_mounts(spec, diagnostics)
    resources = spec.resources
    if "resources" not in spec.model_fields_set:
        resources = resources.but().located(Node({}, node.span))
    candidates, ordered = expand(resources, tuple(mounts.disks), diagnostics)
    task = _BLANK.but(
        **{key: getattr(spec, key) for key in TaskBasics.model_fields},
        workdir=_workdir(spec, diagnostics),
        envs=_envs(node, diagnostics),
        secrets=tuple(spec.secrets or ()),
        candidates=candidates,
        ordered=ordered,
        copies=tuple(mounts.copies),
        downloads=tuple(mounts.downloads),
        buckets=tuple(mounts.buckets),
        volumes=volume_mounts(spec, diagnostics),
        host_paths=host_paths(spec, diagnostics),
    ).located(node)
    _check_variables(task, in_paths, diagnostics)
    _check_scripts(task, diagnostics)
    _check_notifications(task, diagnostics)
    check_serving(spec, diagnostics)
    check_destinations(task, diagnostics)
    return task


def _check_variables(task: Task, in_paths: set[str], diagnostics: Diagnostics) -> None:
    envs, has_gpus = task.node.at("envs").entries, any(candidate.accelerators for candidate in task.candidates)
    for name, node in {**envs, **task.node.at("secrets").entries}.items():
        check_reserved(name, node, diagnostics, has_gpus=has_gpus)
    known = {*envs, *task.secrets}
    for name, node in envs.items():
        check_unexpanded(name, node, known, diagnostics, is_path=name in in_paths)


def _check_scripts(task: Task, diagnostics: Diagnostics) -> None:
    for key, script in (("setup", task.setup), ("run", task.run), ("event_callback", task.event_callback)):
        if script and holds_credential(script):
            message = f"`{key}` seems to hold a credential, and a script is shown in the plan"
            hint = "put it under `secrets`, and write `$NAME` in its place"
            diagnostics.warning(task.node.at(key).name_span, "secret-in-script", message, hint)


def _check_notifications(task: Task, diagnostics: Diagnostics) -> None:
    for path in (("job", "notify"), ("event_callback",)) if not (task.run or task.setup) else ():
        if node := task.node.get(*path):
            message = f"`{'.'.join(path)}` has no effect: a task with no `setup` and no `run` makes no job"
            hint = "`job.notify` in the config covers the jobs of `exec`" if path[0] == "job" else None
            diagnostics.note(node.name_span, "ignored-key", message, hint)


def _workdir(spec: TaskFile, diagnostics: Diagnostics) -> str | GitWorkdir | None:
    if spec.workdir is None:
        return None
    node = spec.node.entries["workdir"]
    if node.text is None:
        warn_of_login(node.entries["url"], diagnostics)
        return spec.workdir
    if "://" in node.text or node.text.startswith("git@"):
        message = "a `workdir` that is text must be a local directory"
        diagnostics.error(node.span, "invalid-value", message, "for a repository, write `workdir: {url: ...}`")
    return node.text


def _envs(task: Node, diagnostics: Diagnostics) -> dict[str, str]:
    envs = {}
    for name, node in task.at("envs").entries.items():
        if node.text is None:
            hint = f'pass `--env {name}=VALUE`, or write `{name}: ""` for an empty one'
            diagnostics.note(node.name_span, "unset-env", f"the env `{name}` has no value", hint)
        else:
            envs[name] = node.text
    return envs
