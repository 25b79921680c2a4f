"""Where the files that a plan copies to its nodes end up: on a volume, in a mounted bucket, or on a node's own disk."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Literal

from skyiac.compiler.plan import GitPlan, Mount, Plan, Upload
from skyiac.compiler.work import WORKDIR


@dataclass(frozen=True)
class Copy:
    key: str
    """The task file's key, as in `work_choices`."""
    destination: str
    kind: Literal["upload", "download", "bucket", "git", "bucket source"]
    """A `bucket` is copied to the nodes, and a `bucket source` into a bucket."""
    source: Upload | GitPlan | None = None


@dataclass(frozen=True)
class Write:
    """The part of a copy that ends up in one place."""

    copy: Copy
    storage: str | None
    """A volume's physical name, a bucket's URL, or None for the node's disk."""
    path: str
    """The path from the root of `storage`."""
    part: str = ""
    """The directory of the copy that a volume is mounted over, if the volume does not get all of it."""


def new_writes(before: Plan | None, after: Plan) -> list[Write]:
    """Returns where `after` writes and `before` did not. skyiac may replace what an earlier `up` wrote."""
    earlier = {_place(write): write.copy.kind for write in _writes_of_all(before, 0)} if before else {}

    def is_new(write: Write) -> bool:
        kind = earlier.get(_place(write))
        # A checkout and a bucket's copy cannot tell what an upload sent from what jobs have added to it.
        return kind is None or (write.copy.kind in ("git", "bucket") and kind != write.copy.kind)

    return list(dict.fromkeys(filter(is_new, _writes_of_all(after, after.stage))))


def mounts_of(plan: Plan) -> list[Mount]:
    """Returns the plan's volumes, and its mounted buckets with their URLs as `volume`."""
    buckets = plan.sources.buckets if plan.sources else ()
    volumes = [mount for mount in plan.mounts if mount.path not in {bucket.path for bucket in buckets}]
    return volumes + [Mount(path=bucket.path, volume=bucket.url) for bucket in buckets if bucket.mode != "COPY"]


def is_bucket(storage: str) -> bool:
    return "://" in storage


def absolute(path: str) -> PurePosixPath:
    """Returns the normalised form of a task's path. `/~` stands for the home directory."""
    rooted = f"/{path}" if path == "~" or path.startswith("~/") else posixpath.join(f"/{WORKDIR}", path)
    return PurePosixPath("/", posixpath.normpath(rooted).lstrip("/"))


def _place(write: Write) -> tuple[str | None, str, str]:
    return write.storage, write.path, write.part


def _writes_of_all(plan: Plan, first_stage: int) -> Iterator[Write]:
    for stage in plan.stages[first_stage:] or (plan,):
        for copy in _copies(stage):
            yield from _writes(copy, mounts_of(stage))
        for bucket in stage.sources.buckets if stage.sources else ():
            for upload in bucket.uploads:
                shown = posixpath.join(bucket.path, upload.destination)
                copy = Copy(f"file_mounts.{bucket.path}", shown, "bucket source", upload)
                yield Write(copy, bucket.url, str(PurePosixPath(upload.destination)))


def _copies(plan: Plan) -> Iterator[Copy]:
    for upload in plan.uploads:
        key = "workdir" if upload.is_workdir else f"file_mounts.{upload.destination}"
        yield Copy(key, upload.destination, "upload", upload)
    if sources := plan.sources:
        if sources.git:
            yield Copy("workdir", WORKDIR, "git", sources.git)
        yield from (Copy(f"file_mounts.{each.path}", each.path, "download") for each in sources.downloads)
        copied = (each for each in sources.buckets if each.mode == "COPY")
        yield from (Copy(f"file_mounts.{each.path}", each.path, "bucket") for each in copied)


def _writes(copy: Copy, mounts: list[Mount]) -> Iterator[Write]:
    path, points = absolute(copy.destination), {absolute(mount.path): mount for mount in mounts}
    if around := next((point for point in (path, *path.parents) if point in points), None):
        mount = points[around]
        yield Write(copy, mount.volume, str(PurePosixPath(mount.sub_path or "", path.relative_to(around))))
    else:
        yield Write(copy, None, str(path))
    for point, mount in points.items():
        # A sync stays out of a bucket that is mounted below it.
        if path in point.parents and copy.kind != "download" and not is_bucket(mount.volume):
            yield Write(copy, mount.volume, str(PurePosixPath(mount.sub_path or "")), str(point.relative_to(path)))
