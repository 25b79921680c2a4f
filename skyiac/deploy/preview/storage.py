"""The disks and buckets that tasks name. One that outlives its cluster is a volume stack without a file."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from skyiac.compiler.diagnostics import Diagnostics
from skyiac.compiler.lowering import Compiled
from skyiac.compiler.plan import VolumePlan
from skyiac.compiler.targets import Storage
from skyiac.components.targets import resources_for
from skyiac.deploy.preview.sources import Sources
from skyiac.state.backend import Kind, StackId
from skyiac.state.store import Store

Compilations = Mapping[StackId, Compiled[Any]]


def look_up(store: Store, compiled: Compilations, described: Iterable[StackId]) -> dict[StackId, VolumePlan]:
    """Returns plans that borrow the storage which exists in the cloud and belongs to no stack."""
    named = {_stack_of(each): each for cluster in compiled.values() for each in cluster.storage}
    unknown = [named[stack] for stack in sorted(named.keys() - set(described)) if not store.read(stack).plan]
    found = store.context.in_parallel(_find, unknown)
    problems = Diagnostics()
    for each, plan in zip(unknown, found, strict=True):
        if plan is None and each.plan.borrowed:
            message = f"there is no disk `{each.plan.name}` in {each.plan.placement.region}"
            hint = "to have it made, give it a `disk_size` and mount it for writing"
            problems.error(each.origins[""], "unknown-volume", message, hint)
    problems.raise_errors()
    return {_stack_of(each): plan for each, plan in zip(unknown, found, strict=True) if plan}


def with_storage(sources: Sources, compiled: Compilations) -> Sources:
    """Adds a source for each disk and bucket, with the file of a task that names it."""
    files = {source.stack: source for source in sources.files}
    for source in sources.files:
        stacks = tuple(_stack_of(each) for each in compiled[source.stack].storage if not each.only_if_it_exists)
        files[source.stack] = replace(source, storage=stacks)
        for stack in stacks:
            files.setdefault(stack, replace(source, stack=stack))
    return replace(sources, files=tuple(sorted(files.values(), key=lambda source: source.stack.kind is Kind.CLUSTER)))


def _find(storage: Storage) -> VolumePlan | None:
    return resources_for(storage.plan.placement.cloud).find_storage(storage.plan)


def _stack_of(storage: Storage) -> StackId:
    return StackId(Kind.VOLUME, storage.plan.name)
