"""The resource for the task's own job. An edit submits what `resumption` decides, and a delete cancels nothing."""

import hashlib
import json
from collections.abc import Mapping, Sequence, Set
from dataclasses import replace
from typing import Any, NamedTuple

from skyiac.client import binaries, install
from skyiac.client.client import Client
from skyiac.client.jobs import JobSpec, JobStatus
from skyiac.client.keepalive import keepalive
from skyiac.client.sources import Fetcher
from skyiac.client.versions import Sender, Source
from skyiac.compiler.plan import JobPlan, Sources, Upload
from skyiac.compiler.stores import with_access_hint
from skyiac.errors import SkyiacError
from skyiac.filetree.selection import digest_of_selection
from skyiac.filetree.snapshot import Snapshot
from skyiac.filetree.tree import FileTree
from skyiac.provider import restored
from skyiac.provider.job_observation import observe, with_jobs
from skyiac.provider.job_properties import SUBMITTED, JobInputs, JobOutputs
from skyiac.provider.notifications import update_in_place, with_notifications
from skyiac.provider.resource import Resource
from skyiac.provider.resumption import Decision, decide, dependencies, goes_on, may_resume, with_lost_workers
from skyiac.remote.transport import UnreachableError
from skyiac.runtime.binaries import CADDY

_ENTRYPOINT = "skyiac up"


class Job(Resource[JobInputs, JobOutputs]):
    inputs = JobInputs
    outputs = JobOutputs
    ignored = frozenset(
        {"names", "yaml", "replace_running", "retries_setup", "resumes", "skips_setup", "digests", "settings"}
    )

    def create(self, inputs: JobInputs) -> JobOutputs:
        with Client(inputs.nodes[0]) as client:
            outputs = self._submit(client, inputs, JobOutputs())
            client.call("resume-queue")
            return outputs

    def read(self, inputs: JobInputs, outputs: JobOutputs) -> JobOutputs:
        # Whatever is wrong with the agent is the agent's to report, and a client would restart a dead one.
        try:
            agent = install.probe(inputs.nodes[0])
        except UnreachableError:
            agent = None
        if agent is None or not agent.takes_requests or agent.database_id != inputs.database:
            return outputs.model_copy(update={"is_stale": True})
        with Client(inputs.nodes[0]) as client:
            return observe(client, outputs)

    def update(self, old: JobInputs, outputs: JobOutputs, new: JobInputs) -> JobOutputs:
        if new.database != old.database:
            with Client(new.nodes[0]) as client:
                outputs = self._move_to_new_head(client, old, outputs, new)
                client.call("resume-queue")
                return outputs
        if new.revision != old.revision:  # The earlier job ended with its nodes, and must not start again.
            new = new.model_copy(update={"replace_running": True})
        with Client(new.nodes[0]) as client:
            outputs = with_lost_workers(observe(client, outputs), old, new)
            if old.bucket_secrets is not None and new.bucket_secrets is None:
                Fetcher(Sources().to_json(), {}).provide_buckets(new.nodes, ())
            decisions = self._decide(old, outputs, new)
            if new.submission != old.submission or any(each.runs for each in decisions):
                outputs = self._submit(client, new, outputs, decisions)
            else:
                if new.incarnations != old.incarnations or new.bucket_secrets != old.bucket_secrets:
                    self._fetch(client, new, _prepare_mount_points(new))  # A new worker gets the uploads from the head.
                if new.replace_running and outputs.earlier:
                    client.cancel(outputs.earlier)
                outputs = with_jobs(client, outputs, outputs.current if new.resumes else outputs.ids)
            if (new.secrets, new.notifications) != (old.secrets, old.notifications):
                for index, (job, number) in enumerate(zip(new.jobs, outputs.current, strict=True)):
                    update_in_place(client, number, job, new.notifications_of(index), new.secrets)
            return outputs

    def delete(self, inputs: JobInputs, outputs: JobOutputs | None) -> None:
        pass

    def needs_update(self, outputs: JobOutputs, new: dict[str, object]) -> bool:
        retries_setup = outputs.setup_failed and new.get("retries_setup") is not False
        resumes = new.get("resumes") and may_resume(outputs)
        return bool(retries_setup or resumes or (new.get("replace_running") and outputs.earlier))

    def outputs_changed_by(self, changed_inputs: Set[str]) -> Set[str]:
        return {"ids"}

    def preview_outputs(
        self, outputs: JobOutputs, old: Mapping[str, Any], new: Mapping[str, Any]
    ) -> Mapping[str, object]:
        """Return `decisions`, for the preview to show. No stack stores them."""
        decisive = {*SUBMITTED, "names", "resumes", "retries_setup", "replace_running"}
        known = {name: value for name, value in new.items() if name in decisive}
        # A worker that is not known yet may be a new one.
        workers = [each if isinstance(each, dict) else {"incarnation": None} for each in new.get("workers", ())]
        before = JobInputs.model_validate(old)
        after = JobInputs.model_validate({**known, "head": before.head, "workers": workers, "settings": []})
        decisions = self._decide(before, with_lost_workers(outputs, before, after), after)
        return {"decisions": [each._asdict() for each in decisions]}

    def _move_to_new_head(self, client: Client, old: JobInputs, outputs: JobOutputs, new: JobInputs) -> JobOutputs:
        as_before = new.model_copy(update={"database": old.database, "revision": old.revision})
        is_same_work = as_before.submission == old.submission
        task_ids = outputs.task_ids if is_same_work or (not new.is_from_up and old.names == new.names) else ()
        if (backup := client.call("restored")["restored"]) is None:
            message = "the head's disk was lost: this job is submitted again, and the rest of the queue is gone"
            self.context.notify(message)
            return self._submit(client, new, JobOutputs(), task_ids=task_ids)
        if goes_on(outputs, backup["last_id"], backup["unfinished"], is_same_work, is_from_up=new.is_from_up):
            return self._go_on(client, outputs, new)
        waiting = client.jobs(statuses=[each for each in JobStatus if not each.is_final], source=True)
        earlier = [job.id for job in waiting if job.entrypoint == _ENTRYPOINT and job.id <= backup["last_id"]]
        self.context.notify("the task's own job is submitted again")
        new = new.model_copy(update={"replace_running": True})
        return self._submit(client, new, JobOutputs(earlier=earlier), task_ids=task_ids)

    def _go_on(self, client: Client, outputs: JobOutputs, new: JobInputs) -> JobOutputs:
        """Give the nodes of a restored queue what no version of files holds."""
        with keepalive(client):
            if client.call("default-version", user="")["parts"]:
                self._fetch(client, new, _prepare_mount_points(new))
            else:
                self._send_files(client, new)
        outputs = observe(client, outputs)
        for index, (job, number) in enumerate(zip(new.jobs, outputs.current, strict=True)):
            update_in_place(client, number, job, new.notifications_of(index), new.secrets)  # They may be newer.
        return outputs.model_copy(update={"lost": outputs.succeeded})

    def _decide(self, old: JobInputs, outputs: JobOutputs, new: JobInputs) -> list[Decision]:
        # Under the controller and `start` nothing was edited, and the files need not be here.
        reads_files = (new.uploads, new.sources) != (old.uploads, old.sources) and any(j.setup_inputs for j in new.jobs)
        snapshots = {each.destination: self._tree(each).snapshot() for each in new.uploads if reads_files}
        return decide(old, outputs, new, _setup_digests(new, snapshots) if reads_files else ())

    def _tree(self, upload: Upload) -> FileTree:
        return restored.tree_of(upload, self.context.caller_directory)

    def _submit(
        self,
        client: Client,
        inputs: JobInputs,
        before: JobOutputs,
        decisions: Sequence[Decision] = (),
        task_ids: Sequence[str] = (),
    ) -> JobOutputs:
        """Submit the tasks that `decisions` does not keep."""
        kept = {index: each.job for index, each in enumerate(decisions) if each.job and not each.runs}
        previous = {*before.earlier, *before.current}
        outdated = previous - set(kept.values())
        key = _submission_key(inputs, before)
        with keepalive(client):
            files = self._send_files(client, inputs)
        ids = {index: each.job for index, each in enumerate(decisions) if each.job}
        submitted: list[int] = []
        if specs := _specs(inputs, kept, files, key, task_ids):
            self.context.report("submitting")
            submitted = client.submit_many(
                specs.values(), chain=True, key=key, supersedes=sorted(outdated), cancel_running=inputs.replace_running
            )
            ids |= _by_task(client, inputs, list(specs), submitted)
        elif overtaken := outdated.intersection(before.waiting + (before.running if inputs.replace_running else [])):
            client.cancel(sorted(overtaken))
        own = [ids[index] for index in range(len(inputs.jobs))]
        changes = {
            "earlier": sorted(previous.difference(own)),
            "last_submitted": max([before.last_submitted, *submitted]),
            "setup_digests": _setup_digests(inputs, files.snapshots),
            "done_before": sorted(set(before.succeeded).intersection(own)),
        }
        return with_jobs(client, before.model_copy(update=changes), own, task_ids)

    def _send_files(self, client: Client, inputs: JobInputs) -> "_Files":
        mounts, sources, head = _prepare_mount_points(inputs), inputs.sources, inputs.settings[0]
        self._fetch(client, inputs, mounts)  # First, since an upload may go to where a bucket was.
        clone = Fetcher(sources.to_json(), inputs.secrets).clone(inputs.nodes[0]) if sources else None
        binds = {path: bind.source for path, bind in head.binds.items()}
        sender = Sender(client, inputs.nodes, binds, bool(head.machine and head.machine.may_sudo))
        if not (clone or inputs.uploads or sender.default_version()["parts"]):
            return _Files(None, {}, None)
        self.context.report("syncing files")
        sent = sender.send_task(
            [
                Source(
                    self._tree(each),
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

    def _fetch(self, client: Client, inputs: JobInputs, mounts: Sequence[Mapping[str, str]]) -> None:
        if any(job.builtin for job in inputs.jobs):  # They are a service's front and gateway, on the head.
            self.context.report("installing Caddy")
            binaries.provide(CADDY, inputs.nodes[0])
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
        if inputs.workers:
            client.call("admit-workers")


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


def _setup_digests(inputs: JobInputs, snapshots: Mapping[str, Snapshot]) -> list[str]:
    ref = inputs.sources.git.ref if inputs.sources and inputs.sources.git else None
    return [
        f"{digest_of_selection(job.setup_inputs, snapshots)}-{ref}" if job.setup_inputs else "" for job in inputs.jobs
    ]


def _submission_key(inputs: JobInputs, before: JobOutputs) -> str:
    """Return a key that is the same when an update is repeated, so that this makes no second job."""
    names = hashlib.sha256(json.dumps(inputs.names).encode()).hexdigest()[:16]
    return f"{inputs.submission}-after-{before.last_submitted}" + f"-{names}" * (len(inputs.jobs) > 1)


def _specs(
    inputs: JobInputs, kept: Mapping[int, int], files: _Files, key: str, task_ids: Sequence[str]
) -> dict[int, JobSpec]:
    """Return the spec of each task that has no job in `kept`. Both are by the task's index."""
    specs: dict[int, JobSpec] = {}
    for index, (job, needed) in enumerate(zip(inputs.jobs, dependencies(inputs), strict=True)):
        if index not in kept:
            new = [other for other in needed if other not in kept]
            is_chained = new == ([next(reversed(specs))] if specs else [])
            spec = _spec(job, inputs.names[index], task_ids[index] if task_ids else None, inputs)
            specs[index] = replace(
                with_notifications(spec, inputs.notifications_of(index), inputs.secrets),
                version=files.version,
                setup_key=files.setup_key(job.setup_inputs) or f"{key}-{index}",
                depends_on=None if is_chained else [inputs.names[other] for other in new],
                after=tuple(kept[other] for other in needed if other in kept),
            )
    return specs


def _by_task(client: Client, inputs: JobInputs, asked: Sequence[int], submitted: Sequence[int]) -> dict[int, int]:
    """Return the submitted ids by task index.

    If a killed update has used the key, they are its jobs. Kept jobs may have ended since, so it may have had others.
    """
    if len(inputs.jobs) > 1:
        names = [job.name or "" for job in client.jobs(submitted)]
        if names != [inputs.names[index] for index in asked]:
            asked = [inputs.names.index(name) for name in names]
    return dict(zip(asked, submitted, strict=True))


def _spec(job: JobPlan, name: str, task_id: str | None, inputs: JobInputs) -> JobSpec:
    secrets = {secret: inputs.secrets[secret] for secret in job.secrets}
    fields = job.model_dump(exclude={"name", "secrets", "setup_inputs", *["setup"] * inputs.skips_setup})
    if task_id:
        fields["envs"] = {"SKYPILOT_TASK_ID": task_id} | job.envs
    return JobSpec(**fields, name=name, secrets=secrets, entrypoint=_ENTRYPOINT, yaml=inputs.yaml or None)
