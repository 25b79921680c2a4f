"""Records the keys that shaped a service. Those of its replicas are as the file has them, wherever they were placed."""

from collections.abc import Iterable, Iterator, Mapping

from skyiac.compiler import choices
from skyiac.compiler.choices import Located, as_text
from skyiac.compiler.credentials import is_credential
from skyiac.compiler.model.base import Model
from skyiac.compiler.model.config import Config
from skyiac.compiler.model.resources import Resources
from skyiac.compiler.model.task import Task
from skyiac.compiler.plan import Plan

_NO_EFFECT_ON_A_REPLICA = {"cloud", "region", "zone", "ports", "max_hourly_cost", "autostop", "job_recovery"}


def machine_choices(task: Task, config: Config, clouds: Iterable[str]) -> Located:
    """Yield what shapes a replica's nodes. `clouds` are the targets whose settings count."""
    yield "resources.infra", _of_any(str(each.infra) for each in task.candidates), task.span("resources", "cloud")
    for key in (key for key in Resources.model_fields if key not in _NO_EFFECT_ON_A_REPLICA):
        if setting := next((each for each in task.candidates if key in each.given), None):
            values = (as_text(getattr(each, key)) if key in each.given else "unset" for each in task.candidates)
            yield f"resources.{key}", _of_any(values), setting.span(key)
    yield "num_nodes", str(task.num_nodes), task.span("num_nodes")
    yield from choices.volume_mount_choices(task)
    if config.docker.run_options:
        yield "docker.run_options", as_text(config.docker.run_options), config.span("docker", "run_options")
    for cloud in sorted(clouds):
        yield from choices.config_choices(cloud, config)


def work_choices(task: Task, config: Config, plan: Plan, digests: Mapping[str, str]) -> Located:
    """Yield what a replica runs. `plan` has only the server's job, and `digests` stand for those of its uploads."""
    uploads = (each.model_copy(update={"digest": digests.get(each.destination, each.digest)}) for each in plan.uploads)
    plan = plan.model_copy(update={"uploads": tuple(uploads)})
    origins = choices.work_origins(plan, task, [task])
    for key, value in choices.work_choices(plan).items():
        if not key.startswith("resources."):  # The job has those of one candidate.
            yield key, value, origins[key]
    for events in plan.notifications:
        if events.notify:
            yield "job.notify", as_text(events.notify), task.span("job", "notify")
        if events.event_callback:
            yield "event_callback", choices.opaque(events.event_callback), task.span("event_callback")
    if plan.hooks:
        yield "hooks", choices.opaque(plan.hooks), config.span("hooks")


def service_choices(task: Task) -> Located:
    """Yield what an update applies with no new replicas."""
    assert task.service
    for path, value in _settings(task.service):
        if path != ("ports",):
            yield ".".join(("service", *path)), value, task.service.span(*path)
    if any(each.max_hourly_cost for each in task.candidates):
        ceilings = _of_any(as_text(each.max_hourly_cost) for each in task.candidates)
        yield "service.max_hourly_cost", ceilings, task.span("resources", "max_hourly_cost")


def _settings(model: Model, *path: str) -> Iterator[tuple[tuple[str, ...], str]]:
    for key in model.given:
        value = getattr(model, key)
        if isinstance(value, Model):
            yield from _settings(value, *path, key)
        else:
            is_hidden = key == "path" and ("?" in value or is_credential(key, value))
            yield (*path, key), choices.opaque(value) if is_hidden else as_text(value)


def _of_any(values: Iterable[str]) -> str:
    distinct = sorted(set(values))
    is_hidden = any(each.startswith(choices.OPAQUE) for each in distinct)
    return choices.opaque(distinct) if is_hidden else as_text(" or ".join(distinct))
