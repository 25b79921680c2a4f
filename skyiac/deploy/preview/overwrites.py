"""Finds the files that a new workdir, file mount or volume mount would overwrite, by looking at what is there."""

import posixpath
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import PurePosixPath

from skyiac.client.contents import RemotePath, cloned, files_in
from skyiac.client.paths import path_on_node
from skyiac.compiler.plan import GitPlan, Plan, Upload, VolumePlan
from skyiac.components.targets import resources_for
from skyiac.deploy.changes import Change, Loss
from skyiac.deploy.clusters.agents import should_answer
from skyiac.deploy.clusters.connection import connection_of
from skyiac.deploy.preview.copies import Copy, Write, is_bucket, mounts_of, new_writes
from skyiac.deploy.preview.engine_preview import StackProposal
from skyiac.deploy.preview.explanation import place_of
from skyiac.deploy.preview.sent_files import sent_files, tree_of
from skyiac.errors import SkyiacError
from skyiac.filetree.tree import FileTree
from skyiac.state.backend import Kind
from skyiac.state.state import StackState
from skyiac.state.store import Store
from skyiac.state.target_checks import handle_of
from skyiac.state.volumes import was_never_mounted
from skyiac.tokens import BUCKET, JOB, VOLUME

_NAMED_AT_MOST = 3


def with_overwrites(store: Store, stacks: Sequence[StackProposal]) -> list[StackProposal]:
    """Adds a loss for each place where files would be overwritten. A place with no such files yet is at risk."""

    def checked(each: StackProposal) -> StackProposal:
        found = find_overwrites(store, each, stacks)
        preview = replace(each.preview, changes=(*each.preview.changes, *(one for one in found if one.loss)))
        at_risk = (*each.at_risk, *(replace(one, loss=Loss.OVERWRITTEN) for one in found))
        return replace(each, preview=preview, at_risk=at_risk)

    return store.context.in_parallel(checked, stacks)


def find_overwrites(
    store: Store, each: StackProposal, stacks: Sequence[StackProposal], only: Collection[str] | None = None
) -> list[Change]:
    """Returns a change for each volume, bucket or disk that gets new files, or for those named in `only`."""
    if not isinstance(plan := each.desired.plan, Plan) or not each.engine_plan:
        return []
    with ExitStack() as scratch:
        search, reasons = _Search(store, each, stacks, scratch), dict[tuple[str, str], list[str]]()
        for write in new_writes(_plan_before(each.state, plan), plan):
            if (subject := search.subject_of(write)) and (only is None or subject[1] in only):
                where = place_of(each.compiled.origins, write.copy.key, each.desired.record.file)
                problem = search.problem_with(write)
                reasons.setdefault(subject, []).extend([f"{where} {write.copy.key} {problem}"] if problem else [])
    return [
        Change(plan.name, "update", *subject, tuple(found), Loss.OVERWRITTEN if found else None)
        for subject, found in reasons.items()
    ]


def _plan_before(state: StackState, after: Plan) -> Plan | None:
    if not state.record:
        return None
    before = state.cluster_plan
    if not state.is_removed or before.mounts:
        return before
    # An autodown has released its volumes, and only its choices still say what it mounted.
    keys = {mount: f"volumes.{mount.path}" for mount in after.mounts}
    same = tuple(mount for mount, key in keys.items() if before.choices.get(key) == after.choices.get(key))
    return before.model_copy(update={"mounts": same})


class _Search:
    """The storage that one cluster writes to."""

    def __init__(self, store: Store, cluster: StackProposal, stacks: Sequence[StackProposal], scratch: ExitStack):
        self._store = store
        self._cluster = cluster
        self._proposed = {each.desired.stack: each for each in stacks}
        self._scratch = scratch
        self._trees: dict[Copy, FileTree | None] = {}

    def subject_of(self, write: Write) -> tuple[str, str] | None:
        """Returns the type and name by which a preview shows the place, or None if nothing can be lost there."""
        if write.storage is None:
            # On a node's own disk, a sync itself keeps what jobs wrote.
            is_exposed = write.copy.kind != "upload" and should_answer(self._cluster.state)
            return (JOB, f"{self._cluster.desired.plan.physical_name}-job") if is_exposed else None
        if is_bucket(write.storage):
            return BUCKET, write.storage
        return (VOLUME, self._volumes[write.storage][0].name) if write.storage in self._volumes else None

    def problem_with(self, write: Write) -> str | None:
        if isinstance(write.copy.source, Upload) and not self._brings_files(write):
            return None
        for place in self._remote_paths(write):
            with suppress(SkyiacError):  # Another path may work.
                return self._compare(write, place)
        if write.copy.kind == "bucket source":
            return None  # Most such buckets are yet to be made, and a preview must not need access to one.
        if write.storage is None or self._is_surely_empty(write.storage) or not self._brings_files(write):
            return None
        return "may overwrite files in it: no running cluster mounts it, so its contents cannot be checked"

    def _compare(self, write: Write, place: RemotePath) -> str | None:
        if not place.has_files():
            return None
        shown = posixpath.join(write.copy.destination, write.part).rstrip("/")
        if tree := self._tree_of(write.copy):
            volume = None if is_bucket(write.storage or "") else write.storage
            sent = sent_files(self._store, self._volumes[volume][1], write.path) if volume else {}
            paths = [f"{shown}/{path}".rstrip("/") for path in place.overwritten_by(tree, write.part, sent)]
            more = f" and {len(paths) - _NAMED_AT_MOST} more" if len(paths) > _NAMED_AT_MOST else ""
            return f"would overwrite {', '.join(paths[:_NAMED_AT_MOST])}{more}" if paths else None
        return f"would overwrite {shown}" if write.copy.kind == "download" else f"may overwrite the files in {shown}"

    def _brings_files(self, write: Write) -> bool:
        tree = self._tree_of(write.copy)
        return tree is None or bool(files_in(tree, write.part))

    def _tree_of(self, copy: Copy) -> FileTree | None:
        """Returns the copy's files, or None if this machine cannot list them."""
        if copy not in self._trees:
            self._trees[copy] = None
            if isinstance(source := copy.source, Upload):
                self._trees[copy] = tree_of(self._store, source)
            elif isinstance(source, GitPlan):
                with suppress(SkyiacError):
                    self._trees[copy] = self._scratch.enter_context(cloned(source.url, source.ref))
        return self._trees[copy]

    def _is_surely_empty(self, storage: str) -> bool:
        return not is_bucket(storage) and was_never_mounted(self._store, self._volumes[storage][1])

    def _remote_paths(self, write: Write) -> Iterator[RemotePath]:
        """Yields paths to the destination: a direct one, then through each cluster that mounts the storage."""
        if write.storage is None:
            yield from self._on_head(self._cluster.state, write.copy.destination)
            return
        if not is_bucket(write.storage):
            plan, state = self._volumes[write.storage]
            if root := resources_for(plan.placement.cloud).locate_volume(plan, handle_of(state)):
                yield root.below(write.path)
        path = PurePosixPath(write.path)
        for state in self._running_clusters:
            for mount in mounts_of(state.cluster_plan):
                if mount.volume == write.storage and path.is_relative_to(mount.sub_path or ""):
                    yield from self._on_head(state, f"{mount.path}/{path.relative_to(mount.sub_path or '')}")

    def _on_head(self, state: StackState, path: str) -> Iterator[RemotePath]:
        with suppress(SkyiacError):
            connection = connection_of(self._store, state)
            yield RemotePath(connection.nodes[0], path_on_node(connection.nodes[0], path, connection.mounts[0]))

    @cached_property
    def _running_clusters(self) -> list[StackState]:
        return [state for state in self._store.read_all(Kind.CLUSTER) if state.is_complete and should_answer(state)]

    @cached_property
    def _volumes(self) -> dict[str, tuple[VolumePlan, StackState]]:
        """The mounted volumes by physical name, except those that this `up` makes, which start empty."""
        found = {}
        for stack in self._cluster.desired.mounted:
            if (proposed := self._proposed.get(stack)) and _starts_empty(proposed):
                continue
            state = proposed.state if proposed else self._store.read(stack)
            plan = proposed.desired.plan if proposed else state.plan
            assert isinstance(plan, VolumePlan)
            found[plan.physical_name] = plan, state
        return found


def _starts_empty(volume: StackProposal) -> bool:
    is_made = not volume.state.outputs_of(VOLUME).get("handle") or any(each.loss for each in volume.preview.changes)
    return is_made and not volume.desired.record.summary.borrowed
