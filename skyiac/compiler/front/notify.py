"""Settles which tasks of a file notify, and moves their webhook into the file's secrets."""

from collections.abc import Sequence
from dataclasses import replace

from skyiac.compiler.diagnostics import Diagnostics, Related, Span
from skyiac.compiler.front.document import CheckedFile
from skyiac.compiler.model.config import Config
from skyiac.compiler.model.notify import Notify
from skyiac.compiler.model.task import Task
from skyiac.compiler.overrides import NOT_KNOWN_YET
from skyiac.compiler.tree import Node
from skyiac.compiler.webhooks import NOTIFY_URL, URL_HINT, is_url


def resolve_notify(
    file: CheckedFile, configs: Sequence[Config], from_environment: str | None, diagnostics: Diagnostics
) -> CheckedFile:
    """Return the file with each task's `job.notify` merged with its config's, and holding only events.

    The URL is the secret's value, or else the written one, or else the environment's. The secret alone turns
    notifications on, unless a task or its config says which it wants.
    """
    if file.volume or not file.tasks:
        return file
    asked = [_merged(task, config) for task, config in zip(file.tasks, configs, strict=True)]
    if not any(asked):
        asked = [_implied(task) for task in file.tasks]
    asked = [
        notify if notify and notify.events and (task.run or task.setup) else None
        for task, notify in zip(file.tasks, asked, strict=True)
    ]
    secrets = {name: value for name, value in file.secrets.items() if name != NOTIFY_URL}
    if wanted := [notify for notify in asked if notify]:
        given = file.secrets.get(NOTIFY_URL)
        url = given or _written_url(wanted, diagnostics) or from_environment or None
        if url and url != NOT_KNOWN_YET and not is_url(url := url.strip()):
            span = file.tasks[0].span("secrets", NOTIFY_URL) if given else Span(origin="the environment")
            diagnostics.error(span, "invalid-value", f"`{NOTIFY_URL}` must be an http or https URL", URL_HINT)
        secrets[NOTIFY_URL] = url
    tasks = tuple(
        task.but(
            job=task.job.but(notify=notify and notify.but(url=None)),
            secrets=tuple(name for name in task.secrets if name != NOTIFY_URL),
        )
        for task, notify in zip(file.tasks, asked, strict=True)
    )
    return replace(file, tasks=tasks, secrets=secrets)


def _merged(task: Task, config: Config) -> Notify | None:
    """A task's keys go over those of config files, but not over those of `--config` or a policy."""
    own, shared = task.job.notify, config.job.notify
    if own is None or shared is None:
        return own or shared
    merged = own
    for key, node in shared.node.entries.items():
        if node.value is not None and (node.span.set_by or not own.node.get(key)) and key in Notify.model_fields:
            merged = merged.but(**{key: getattr(shared, key)}).located(merged.node.put((key,), node))
    return merged


def _implied(task: Task) -> Notify | None:
    if NOTIFY_URL not in task.secrets:
        return None
    return Notify.model_construct().located(Node({}, task.span("secrets", NOTIFY_URL)))


def _written_url(wanted: Sequence[Notify], diagnostics: Diagnostics) -> str | None:
    with_url = [notify for notify in wanted if notify.url]
    if other := next((notify for notify in with_url if notify.url != with_url[0].url), None):
        message, hint = "the tasks of a file share one webhook, but two are given", "give them the same `url`"
        diagnostics.error(
            other.span("url"), "secret-conflict", message, hint, Related(with_url[0].span("url"), "the other one")
        )
    return with_url[0].url if with_url else None
