"""Prepares a task's jobs for a running cluster, for `exec`."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from skyiac.client.client import Client
from skyiac.client.jobs import JobSpec
from skyiac.client.keepalive import keepalive
from skyiac.client.versions import Sender
from skyiac.compiler import pipeline, work
from skyiac.compiler.dependencies import first_dependency, linked_jobs
from skyiac.compiler.diagnostics import Diagnostics
from skyiac.compiler.hooks import lower_notifications
from skyiac.compiler.model.document import Loaded
from skyiac.compiler.model.mounts import GitWorkdir
from skyiac.compiler.model.resources import Resources
from skyiac.compiler.model.task import Task
from skyiac.compiler.plan import GitPlan, Plan, Sources
from skyiac.compiler.policy import check_plan
from skyiac.compiler.webhooks import NOTIFY_URL
from skyiac.deploy.clusters.connection import Connection, open_view
from skyiac.errors import SkyiacError
from skyiac.filetree.tree import FileTree
from skyiac.loader.planning import check_source, require_secrets
from skyiac.state.backend import Kind, StackId


def prepare(loaded: Loaded, cluster: Connection, directory: Path, warn: Callable[[str], None]) -> list[JobSpec]:
    """Sends the workdir, and returns a job for each task. Only `up` applies `setup` and mounts."""
    if loaded.volume:
        raise SkyiacError("not-a-task", "this is a volume file, which has nothing to run", "use `skyiac volumes apply`")
    whole, problems = pipeline.whole_cluster(loaded.tasks), Diagnostics()
    tasks = linked_jobs(loaded.tasks, lambda task: task.run).values()
    may_join = bool(tasks and first_dependency(loaded.tasks))  # In a graph, a task with no `run` joins others.
    for task in loaded.tasks:
        if not (task.run or may_join):
            problems.error(
                task.span(), "nothing-to-run", "the task has no `run`", "add one, or give a command after `--`"
            )
    store, workdir = open_view(directory), None
    state = store.last_seen(StackId(Kind.CLUSTER, cluster.name))
    if isinstance(whole.workdir, str):
        workdir = check_source(whole.workdir, directory, whole.span("workdir"), problems, is_workdir=True)
    if any(config.plan_schemas for config in loaded.configs):
        _check_policy(loaded, store.read(state.id).cluster_plan, problems)
    problems.raise_errors()
    require_secrets(loaded, state.submitted.get("secrets", {}))
    stored = store.reveal(state.id).submitted["secrets"] if None in loaded.secrets.values() else {}
    secrets = {name: stored.get(name, "") if value is None else value for name, value in loaded.secrets.items()}
    for key in _unapplied_keys(whole, loaded, state.cluster_plan) if state.record else ():
        warn(f"{key} has changed since the last `up`, and `exec` does not apply it; use `skyiac up`")

    version = None
    with Client(cluster.nodes[0], cluster.name) as client:
        kinds = {device.name.lower() for node in client.info().nodes for device in node.hardware.devices}
        if workdir:
            tree = FileTree(workdir, exclude=filter(None, [store.backend.directory]), workdir=True)
            with keepalive(client):
                sent = Sender(client, cluster.nodes, cluster.mounts[0]).send_workdir(tree)
            version = sent.version
            for note in sent.notes:
                warn(note)
    return [_spec(task, _fitting(task, kinds), loaded, secrets, version) for task in tasks]


def _check_policy(loaded: Loaded, plan: Plan, problems: Diagnostics) -> None:
    """Checks policy against the cluster's plan, with these jobs in place of its own. They add no cost."""
    kinds = {name.lower() for name in plan.placement.accelerators or ()}
    jobs = [work.lower_job(task, _fitting(task, kinds), loaded.name).to_json() for task in loaded.tasks]
    for task, config in zip(loaded.tasks, loaded.configs, strict=True):
        problems.add(*check_plan({**plan.to_json(), "jobs": jobs}, 0, config, task))


def _unapplied_keys(whole: Task, loaded: Loaded, plan: Plan) -> Iterator[str]:
    """Yields the keys for which the task asks for something that the cluster's plan lacks."""
    sources = plan.sources or Sources()
    if {task.setup for task in loaded.tasks if task.setup} - {job.setup for job in plan.jobs}:
        yield "`setup`"
    own_hooks = (hook for task in loaded.tasks for hook in task.node.at("config", "hooks").items)
    if {hook.at("run").text for hook in own_hooks} - {hook.run for hook in plan.hooks}:
        yield "`config.hooks`"
    mounted = {(upload.destination, upload.source) for upload in plan.uploads}
    mounted |= {(item.path, item.url) for item in sources.downloads}
    mounted |= {(bucket.path, "") for bucket in sources.buckets}
    asked = {(copy.path, copy.source) for copy in whole.copies} | {(item.path, item.url) for item in whole.downloads}
    if (asked | {(bucket.path, "") for bucket in whole.buckets}) - mounted:
        yield "`file_mounts`"
    if any(f"volumes.{volume.path}" not in plan.choices for volume in whole.volumes):
        yield "`volumes`"
    git = whole.workdir
    if isinstance(git, GitWorkdir) and GitPlan(url=git.url, ref=git.ref) != sources.git:
        yield "the git workdir"


def _fitting(task: Task, kinds: set[str]) -> Resources:
    """Returns the first candidate whose accelerator the cluster has, or else the first, which the queue rejects."""
    fitting = (each for each in task.candidates if {*map(str.lower, work.asked_accelerators(each) or ())} <= kinds)
    return next(fitting, task.candidates[0])


def _spec(task: Task, resources: Resources, loaded: Loaded, secrets: Mapping[str, str], version: str | None) -> JobSpec:
    job = work.lower_job(task, resources, loaded.name).model_dump(exclude={"setup", "setup_inputs", "secrets"})
    own = {name: secrets[name] for name in (*task.secrets, *([NOTIFY_URL] if task.job.notify else ()))}
    return JobSpec(
        **job, **lower_notifications(task).model_dump(), secrets=own, yaml=loaded.shown_text or None, version=version
    )
