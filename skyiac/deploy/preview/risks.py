"""The edits of a cluster that end data or running work, and yet delete or replace none of its resources."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from skyiac.compiler.autostop import CHOICE
from skyiac.compiler.plan import AutostopPlan, Plan, Sources
from skyiac.components.targets import resources_for
from skyiac.deploy.changes import Loss
from skyiac.deploy.preview.copies import absolute, mounts_of

_FEWEST_CONDITIONS_FIRST = ("none", "jobs", "jobs_and_ssh")


@dataclass(frozen=True)
class Risk:
    loss: Loss
    key: str
    """The task file's key."""


@dataclass(frozen=True)
class _Mounted:
    key: str
    storage: str | None
    """The volume or bucket, or None for an inline volume."""
    sub_path: str | None = None
    is_writable: bool = True


def risks_of(before: Plan, after: Plan, *, has_instance_disks: bool = False) -> Iterator[Risk]:
    """Yields the risks of an edit. Whether each is a loss depends on the cluster's jobs."""
    if after.autostop:
        losses = _autostop_losses(before.autostop, after.autostop, has_instance_disks)
        yield from (Risk(loss, CHOICE) for loss in losses)
    kept = _mounts(after)
    for path, old in _mounts(before).items():
        new = kept.get(path)
        if not new or (new.storage, new.sub_path) != (old.storage, old.sub_path) or new.is_writable < old.is_writable:
            yield Risk(Loss.UNMOUNTED if old.storage else Loss.INLINE_VOLUME, old.key)
    fetched = _fetched(before)  # Unlike uploads, these have no versions.
    for place, url in _fetched(after).items():
        if fetched.get(place, url) != url:
            yield Risk(Loss.REFETCHED, f"file_mounts.{place}")


def _fetched(plan: Plan) -> dict[str, str]:
    sources = plan.sources or Sources()
    copies = {bucket.path: bucket.url for bucket in sources.buckets if bucket.mode == "COPY"}
    return {item.path: item.url for item in sources.downloads} | copies


def _autostop_losses(before: AutostopPlan | None, after: AutostopPlan, has_instance_disks: bool) -> Iterator[Loss]:
    """Yields what a new autostop could lose. Delaying one that was agreed to already loses nothing."""
    order = _FEWEST_CONDITIONS_FIRST.index
    is_sooner = not before or after.idle_minutes < before.idle_minutes or order(after.wait_for) < order(before.wait_for)
    if after.down and (is_sooner or not (before and before.down)):
        yield Loss.AUTODOWN
    elif not after.down and is_sooner and has_instance_disks:
        yield Loss.AUTOSTOP_SCRATCH
    if after.wait_for == "none" and is_sooner:
        yield Loss.TIME_LIMIT


def _mounts(plan: Plan) -> dict[PurePosixPath, _Mounted]:
    volumes = {absolute(key.removeprefix("volumes.")): key for key in plan.choices if key.startswith("volumes.")}
    buckets = {bucket.path: bucket for bucket in (plan.sources.buckets if plan.sources else ())}
    disks = resources_for(plan.placement.cloud).disks(plan)
    found = {
        absolute(path): _Mounted(volumes.get(absolute(path), "resources.disks"), name, is_writable=is_writable)
        for path, (name, is_writable) in disks.items()
    }
    for mount in mounts_of(plan):
        path, bucket = absolute(mount.path), buckets.get(mount.path)
        key = f"file_mounts.{mount.path}" if bucket else volumes.get(path, "resources.disks")
        is_writable = not bucket.is_read_only if bucket else path not in found or found[path].is_writable
        found[path] = _Mounted(key, mount.volume, mount.sub_path, is_writable)
    named = {absolute(mount.path) for mount in plan.mounts}
    return found | {path: _Mounted(key, None) for path, key in volumes.items() if path not in named}
