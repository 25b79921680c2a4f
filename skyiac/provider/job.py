"""The resource for the task's own job. An edit submits a new job, and a delete cancels nothing."""

import hashlib
import json
from collections.abc import Mapping, Sequence, Set
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from pydantic import Field

from skyiac.client import install
from skyiac.client.client import Client
from skyiac.client.jobs import JobSpec, JobStatus
from skyiac.client.keepalive import keepalive
from skyiac.client.sources import Fetcher
from skyiac.client.versions import Sender, Source
from skyiac.compiler.plan import JobPlan, Notifications, Sources, Upload
from skyiac.compiler.stores import with_access_hint
from skyiac.errors import SkyiacError
from skyiac.filetree.selection import digest_of_selection
from skyiac.filetree.snapshot import Snapshot
from skyiac.filetree.tree import FileTree
from skyiac.provider.agent import OnNodes
from skyiac.provider.notifications import update_in_place, with_notifications
from skyiac.provider.resource import Outputs, Resource
from skyiac.remote.transport import UnreachableError

_SUBMITTED = {"database", "jobs", "uploads", "sources", "reruns", "revision"}
"""The inputs whose change submits a new job."""


class JobInputs(OnNodes):
    database: str
    jobs: list[JobPlan] = Field(default_factory=list)
    names: list[str] = Field(default_factory=list)
    notifications: list[Notifications] | None = None
    uploads: list[Upload] = Field(default_factory=list)
    sources: Sources | None = None
    secrets: dict[str, str] = Field(default_factory=dict, repr=False)
    reruns: int = 0
    revision: str | None = None
    replace_running: bool = False
    retries_setup: bool = True
    skips_setup: bool = False
    digests: dict[str, str] = Field(default_factory=dict)
    """The digests of the sources whose previewed files are newer than `uploads` says."""
    yaml: str | None = None

    @property
    def bucket_secrets(self) -> dict[str, str] | None:
        """The secrets for the task's buckets, or None if it has no buckets."""
        return (
            {name: self.secrets[name] for name in self.sources.secrets}
            if self.sources and self.sources.buckets
            else None
        )

    def notifications_of(self, index: int) -> Notifications:
        return self.notifications[index] if self.notifications else Notifications()

    @property
    def submission(self) -> str:
        # Without defaults, so that a field that a later release adds makes no old job look new.
        content = self.model_dump(mode="json", include=_SUBMITTED, exclude_defaults=True)
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


class JobOutputs(Outputs):
    ids: list[int] = Field(default_factory=list)
    earlier: list[int] = Field(default_factory=list)
    """Jobs of earlier versions of the task that had not ended, when last seen."""
    waiting: list[int] = Field(default_factory=list)
    running: list[int] = Field(default_factory=list)
    setup_failed: bool = False
    has_failed: bool = False
    """Whether the task's own jobs have all ended, and not all succeeded."""
    task_ids: list[str] = Field(default_factory=list)
    """The jobs' task ids. They are kept for a new head, since jobs find their checkpoints by them."""


class Job(Resource[JobInputs, JobOutputs]):
    inputs = JobInputs
    outputs = JobOutputs
    ignored = frozenset({"names", "yaml", "replace_running", "retries_setup", "skips_setup", "digests", "settings"})

    def create(self, inputs: JobInputs) -> JobOutputs:
        with Client(inputs.nodes[0]) as client:
            return self._submit(client, inputs, JobOutputs())

    def read(self, inputs: JobInputs, outputs: JobOutputs) -> JobOutputs:
        # Whatever is wrong with the agent is the agent's to report, and a client would restart a dead one.
        try:
            agent = install.probe(inputs.nodes[0])
        except UnreachableError:
            return outputs
        if agent is None or agent.pid is None or agent.database_id != inputs.database:
            return outputs
        with Client(inputs.nodes[0]) as client:
            return _observe(client, outputs)

    def update(self, old: JobInputs, outputs: JobOutputs, new: JobInputs) -> JobOutputs:
        if new.database != old.database:
            self.context.notify(
                "the head's disk was lost: this job is submitted again, and the rest of the queue is gone"
            )
            is_same_work = (
                new.model_copy(update={"database": old.database, "revision": old.revision}).submission == old.submission
            )
            with Client(new.nodes[0]) as client:
                return self._submit(client, new, JobOutputs(), outputs.task_ids if is_same_work else ())
        if new.revision != old.revision:  # The earlier job ended with its nodes, and must not start again.
            new = new.model_copy(update={"replace_running": True})
        with Client(new.nodes[0]) as client:
            outputs = _observe(client, outputs)
            if old.bucket_secrets is not None and new.bucket_secrets is None:
                Fetcher(Sources().to_json(), {}).provide_buckets(new.nodes, ())
            is_retry = outputs.setup_failed and new.retries_setup
            # It may have failed because of the very job that is now to make way for it.
            is_retry |= bool(outputs.has_failed and new.replace_running and outputs.earlier)
            if new.submission != old.submission or is_retry:
                return self._submit(client, new, outputs)
            if _incarnations(new) != _incarnations(old) or new.bucket_secrets != old.bucket_secrets:
                self._fetch(new, _prepare_mount_points(new))  # A new worker gets the uploads from the head.
            if (new.secrets, new.notifications) != (old.secrets, old.notifications):
                for index, (job, number) in enumerate(zip(new.jobs, outputs.ids, strict=True)):
                    update_in_place(client, number, job, new.notifications_of(index), new.secrets)
            if new.replace_running and outputs.earlier:
                client.cancel(outputs.earlier)
            return _observe(client, outputs)

    def delete(self, inputs: JobInputs, outputs: JobOutputs | None) -> None:
        pass

    def needs_update(self, outputs: JobOutputs, new: dict[str, object]) -> bool:
        retries_setup = outputs.setup_failed and new.get("retries_setup") is not False
        return retries_setup or bool(new.get("replace_running") and outputs.earlier)

    def outputs_changed_by(self, changed_inputs: Set[str]) -> Set[str]:
        return {"ids"}

    def _submit(
        self, client: Client, inputs: JobInputs, before: JobOutputs, task_ids: Sequence[str] = ()
    ) -> JobOutputs:
        earlier = [*before.earlier, *before.ids]
        key = f"{inputs.submission}-after-{max(before.ids, default=0)}"  # A retry makes no second job.
        with keepalive(client):
            files = self._send_files(client, inputs)
        ids = []
        if inputs.jobs:
            self.context.report("submitting")
            specs = [_spec(*each, inputs) for each in zip_longest(inputs.jobs, inputs.names, task_ids)]
            specs = [with_notifications(s, inputs.notifications_of(n), inputs.secrets) for n, s in enumerate(specs)]
            ids = client.submit_many(
                [
                    replace(
                        spec, version=files.version, setup_key=files.setup_key(job.setup_inputs) or f"{key}-{index}"
                    )
                    for index, (spec, job) in enumerate(zip(specs, inputs.jobs, strict=True))
                ],
                chain=True,
                key=key,
                supersedes=earlier,
                cancel_running=inputs.replace_running,
            )
        elif overtaken := before.waiting + (before.running if inputs.replace_running else []):
            client.cancel(overtaken)
        return _observe(client, JobOutputs(ids=ids, earlier=earlier, task_ids=list(task_ids) or client.task_ids(ids)))

    def _send_files(self, client: Client, inputs: JobInputs) -> "_Files":
        mounts, sources, head = _prepare_mount_points(inputs), inputs.sources, inputs.settings[0]
        self._fetch(inputs, mounts)  # First, since an upload may go to where a bucket was.
        clone = Fetcher(sources.to_json(), inputs.secrets).clone(inputs.nodes[0]) if sources else None
        binds = {path: bind.source for path, bind in head.binds.items()}
        sender = Sender(client, inputs.nodes, binds, bool(head.machine and head.machine.may_sudo))
        if not (clone or inputs.uploads or sender.default_version()["parts"]):
            return _Files(None, {}, None)
        self.context.report("syncing files")
        sent = sender.send_task(
            [
                Source(
                    FileTree(self.context.caller_directory / Path(each.source).expanduser(), workdir=each.is_workdir),
                    each.destination,
                    inputs.digests.get(each.source, each.digest) if each.is_workdir else each.digest,
                )
                for each in inputs.uploads
            ],
            clone,
            _fetched_paths(sources),
        )
        for note in sent.notes:
            self.context.notify(note)
        return _Files(sent.version, sent.snapshots, clone["commit"] if clone else None)

    def _fetch(self, inputs: JobInputs, mounts: Sequence[Mapping[str, str]]) -> None:
        if inputs.sources:
            self.context.report("fetching files")
            fetcher = Fetcher(inputs.sources.to_json(), inputs.secrets)
            try:
                fetcher.provide(inputs.nodes, mounts)
            except SkyiacError as error:
                raise with_access_hint(error, [bucket.store for bucket in inputs.sources.buckets]) from None
            finally:
                for note in dict.fromkeys(fetcher.notes):
                    self.context.notify(note)


class _Files(NamedTuple):
    version: str | None
    snapshots: Mapping[str, Snapshot]
    cloned_commit: str | None

    def setup_key(self, patterns: Sequence[str] | None) -> str | None:
        """Return a digest of the `setup_inputs`.

        A git workdir's files are not on this machine, so any new commit changes it.
        """
        if patterns is None:
            return None
        return f"{digest_of_selection(patterns, self.snapshots)}-{self.cloned_commit if patterns else ''}"


def _fetched_paths(sources: Sources | None) -> list[str]:
    return [item.path for group in (sources.downloads, sources.buckets) for item in group] if sources else []


def _prepare_mount_points(inputs: JobInputs) -> list[dict[str, str]]:
    """Return, for each node, the real directory behind each absolute path, and create those that need sudo."""
    paths = [*(upload.destination for upload in inputs.uploads), *_fetched_paths(inputs.sources)]
    absolute = [path for path in paths if path.startswith("/")]
    return [
        install.call(node, "machine.main:make_room", paths=absolute)
        if absolute and setup.machine and setup.machine.may_sudo
        else {path: bind.source for path, bind in setup.binds.items()}
        for node, setup in zip(inputs.nodes, inputs.settings, strict=True)
    ]


def _incarnations(inputs: JobInputs) -> list[object]:
    """Return the workers' incarnations. A worker that only has another address still has its files."""
    return [worker["incarnation"] for worker in inputs.workers]


def _spec(job: JobPlan, name: str, task_id: str | None, inputs: JobInputs) -> JobSpec:
    secrets = {secret: inputs.secrets[secret] for secret in job.secrets}
    fields = job.model_dump(exclude={"name", "secrets", "setup_inputs", *["setup"] * inputs.skips_setup})
    if task_id:
        fields["envs"] = {"SKYPILOT_TASK_ID": task_id} | job.envs
    return JobSpec(**fields, name=name, secrets=secrets, entrypoint="skyiac up", yaml=inputs.yaml or None)


def _observe(client: Client, known: JobOutputs) -> JobOutputs:
    numbers = [*known.earlier, *known.ids]
    jobs = client.jobs(numbers) if numbers else []
    own = [job for job in jobs if job.id in known.ids]
    live = [job for job in jobs if not job.status.is_final and job.status is not JobStatus.CANCELLING]
    return JobOutputs(
        ids=known.ids,
        task_ids=known.task_ids,
        earlier=[job.id for job in live if job.id in known.earlier],
        waiting=[job.id for job in live if job.attempts == 0],
        running=[job.id for job in live if job.attempts > 0],
        has_failed=all(job.status.is_final for job in own) and any(job.status != JobStatus.SUCCEEDED for job in own),
        setup_failed=any(job.status is JobStatus.FAILED_SETUP for job in own),
    )
