"""Records the keys of a file that shaped a plan, so that a preview can name the line behind each change."""

import hashlib
from collections.abc import Iterator, Sequence

from skyiac.compiler.credentials import holds_credential, is_credential
from skyiac.compiler.diagnostics import Span
from skyiac.compiler.model.base import Model
from skyiac.compiler.model.config import Config
from skyiac.compiler.model.mounts import NamedVolume
from skyiac.compiler.model.resources import Resources
from skyiac.compiler.model.task import Task
from skyiac.compiler.model.volume import VolumeSpec
from skyiac.compiler.plan import JobPlan, Placement, Plan
from skyiac.compiler.source import has_login

OPAQUE = "sha256:"
"""The prefix of a digest, which stands for a value that can be compared but must not be shown."""

Located = Iterator[tuple[str, str, Span]]

_JOB_KEYS = {
    "setup": "setup",
    "run": "run",
    "num_nodes": "num_nodes",
    "cpus": "resources.cpus",
    "memory_gib": "resources.memory",
    "max_restarts": "resources.job_recovery.max_restarts_on_errors",
    "recover_on_exit_codes": "resources.job_recovery.recover_on_exit_codes",
    **{key: f"job.{key}" for key in ("priority", "preemptible", "max_runtime", "grace", "setup_inputs")},
}


def machine_choices(task: Task, resources: Resources, placement: Placement, config: Config) -> Located:
    yield "resources.infra", placement.infra, resources.span("cloud")
    yield "num_nodes", str(task.num_nodes), task.span("num_nodes")
    for key in resources.given:
        if key not in ("cloud", "region", "zone", "job_recovery"):
            yield f"resources.{key}", as_text(getattr(resources, key)), resources.span(key)
    yield from volume_mount_choices(task)
    for path in task.file_mount_paths:
        if path.startswith("/"):
            yield f"file_mounts.{path}", "mounted", task.span("file_mounts", path)
    yield from config_choices(placement.cloud, config)


def volume_mount_choices(task: Task) -> Located:
    for volume in task.volumes:
        value = "/".join(filter(None, [volume.name, volume.sub_path])) if isinstance(volume, NamedVolume) else volume
        yield f"volumes.{volume.path}", as_text(value), task.span("volumes", volume.path)
    for mount in task.host_paths:
        yield f"volumes.{mount.path}", as_text(f"{mount.host_path} ({mount.mode})"), task.span("volumes", mount.path)


def volume_choices(spec: VolumeSpec, config: Config) -> Located:
    for key in spec.given:
        if key not in ("name", "renamed_from", "config"):
            yield key, as_text(getattr(spec, key)), spec.span(key)
    for key in spec.config.given:
        yield f"config.{key}", as_text(getattr(spec.config, key)), spec.config.span(key)
    yield from config_choices(spec.infra.cloud or "", config)


def work_choices(plan: Plan) -> dict[str, str]:
    """Return what decides whether a new job is submitted. The keys of a pipeline start with their task's number."""
    found = {}
    for upload in plan.uploads:
        key = "workdir" if upload.is_workdir else f"file_mounts.{upload.destination}"
        found[key] = opaque((upload.source, upload.digest))
    if sources := plan.sources:
        found |= (
            {"workdir": as_text(" at ".join(filter(None, [sources.git.url, sources.git.ref])))} if sources.git else {}
        )
        found |= {f"file_mounts.{item.path}": as_text(item.url) for item in sources.downloads}
        found |= {f"file_mounts.{bucket.path}": opaque(bucket) for bucket in sources.buckets}
    for index, job in enumerate(plan.jobs):
        found |= {_prefix(index, plan.jobs) + key: value for key, value, _ in _job_choices(job)}
    return found


def work_origins(plan: Plan, whole: Task, tasks: Sequence[Task]) -> dict[str, Span]:
    """Return where each of `work_choices` was written. `tasks` are those that have a job."""
    found = {"workdir": whole.span("workdir")}
    found |= {f"file_mounts.{path}": whole.span("file_mounts", path) for path in whole.file_mount_paths}
    for index, (job, task) in enumerate(zip(plan.jobs, tasks, strict=True)):
        found |= {_prefix(index, plan.jobs) + key: task.span(*path) for key, _, path in _job_choices(job)}
    return found


def _job_choices(job: JobPlan) -> Iterator[tuple[str, str, Sequence[str]]]:
    for field, key in _JOB_KEYS.items():
        if (value := getattr(job, field)) not in (None, "", ()):
            yield key, opaque(value) if field in ("setup", "run") else as_text(value), key.split(".")
    if job.depends_on is not None:
        yield "depends_on", as_text(f"[{', '.join(job.depends_on)}]"), ("depends_on",)
    for key, limit in (job.min_gpu_utilization or {}).items():
        yield f"job.min_gpu_utilization.{key}", as_text(limit), ("job", "min_gpu_utilization", key)
    if job.accelerator:
        yield "resources.accelerators", f"{job.accelerator}:{job.accelerator_count:g}", ("resources", "accelerators")
    for name, value in job.envs.items():  # An earlier release's plan may hold what is a secret now.
        yield f"envs.{name}", opaque(value) if is_credential(name, value) else as_text(value), ("envs", name)
    for name in job.secrets:
        yield f"secrets.{name}", OPAQUE, ("secrets", name)


def _prefix(index: int, jobs: Sequence[JobPlan]) -> str:
    return f"task {index + 1} " if len(jobs) > 1 else ""


def config_choices(cloud: str, config: Config) -> Located:
    if section := config.section_named(cloud):
        for key in section.given:
            yield f"{cloud}.{key}", as_text(getattr(section, key)), config.span(cloud, key)


def as_text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:g}"
    if isinstance(value, tuple):
        return ", ".join(map(as_text, value)) if not any(isinstance(item, Model) for item in value) else opaque(value)
    text = str(value)
    is_plain = (not isinstance(value, Model | dict) and text != repr(value)) or isinstance(value, int)
    is_short = is_plain and len(text) <= 60 and "\n" not in text
    return text if is_short and not (holds_credential(text) or has_login(text)) else opaque(value)


def opaque(value: object) -> str:
    return OPAQUE + hashlib.sha256(repr(value).encode(errors="surrogateescape")).hexdigest()[:16]
