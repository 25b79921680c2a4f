"""Lowers what nodes fetch or mount for themselves: a git workdir, downloads and buckets."""

import posixpath
import re
from collections.abc import Iterator, Mapping

from skyiac.compiler.diagnostics import Diagnostics, Span, listed
from skyiac.compiler.model.config import Config
from skyiac.compiler.model.mounts import Bucket, CacheOptions, GitWorkdir
from skyiac.compiler.model.task import Task
from skyiac.compiler.plan import BucketPlan, DownloadPlan, GitPlan, Sources, Upload
from skyiac.compiler.stores import STORES
from skyiac.compiler.targets import BucketAccess

_FOR_SOURCES = re.compile("|".join(["GIT_TOKEN", *(store.variable_pattern for store in STORES.values())]))
_FLAGS: dict[str, dict[str, str]] = {
    "COPY": {},
    # Writes are cached in both modes: without that a file can only be written once, from start to end.
    "MOUNT": {"vfs-cache-mode": "writes", "vfs-write-back": "1s", "vfs-cache-max-age": "1m"},
    "MOUNT_CACHED": {"vfs-cache-mode": "full", "vfs-write-back": "1s", "vfs-cache-min-free-space": "10G"},
}
_PRESETS = {
    "MODEL_CHECKPOINT": {"vfs-read-chunk-streams": "16", "vfs-read-chunk-size": "32M"},  # A few large files.
    "DATASET": {"transfers": "16"},  # Many small ones.
}


def lower_sources(
    task: Task, config: Config, access: BucketAccess, digests: Mapping[str, str], diagnostics: Diagnostics
) -> Sources | None:
    git = task.workdir if isinstance(task.workdir, GitWorkdir) else None
    if git and not re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", git.ref or ""):
        message = "the workdir is whatever this points to when the job is submitted, and a new commit submits no job"
        diagnostics.note(git.span("ref"), "moving-ref", message, "pass `--rerun`, or write a full commit as `ref`")
    buckets = [_lower_bucket(bucket, task, config, access, digests, diagnostics) for bucket in task.buckets]
    if not (git or task.downloads or task.buckets):
        return None
    urls = " ".join([git.url if git else "", *(item.url for item in task.downloads)])
    return Sources(
        git=GitPlan(url=git.url, ref=git.ref) if git else None,
        downloads=tuple(DownloadPlan(path=item.path, url=item.url) for item in task.downloads),
        buckets=tuple(filter(None, buckets)),
        envs={name: value for name, value in sorted(task.envs.items()) if _FOR_SOURCES.fullmatch(name)},
        secrets=tuple(name for name in task.secrets if _FOR_SOURCES.fullmatch(name) or f"${{{name}}}" in urls),
        has_role=access.has_role,
        nodes_are_here=access.is_here,
    )


def bucket_uploads(bucket: Bucket) -> Iterator[tuple[str, str, Span]]:
    """Yield the source, destination and place of each local path that goes into the bucket first."""
    for source in bucket.uploads:
        yield (
            source,
            f"{bucket.path}:{'' if bucket.uploads_contents else posixpath.basename(source)}",
            bucket.span("source"),
        )


def _lower_bucket(
    bucket: Bucket,
    task: Task,
    config: Config,
    access: BucketAccess,
    digests: Mapping[str, str],
    diagnostics: Diagnostics,
) -> BucketPlan | None:
    store, span = bucket.store or access.store, task.span("file_mounts", bucket.path)
    if store not in STORES:
        hint = f"use a bucket of {listed(list(STORES))}, or fetch it in `setup`"
        diagnostics.error(span, "not-deployable", f"skyiac cannot reach the store `{store}`", hint)
        return None
    url = f"{STORES[store].scheme}://{posixpath.join(bucket.name, bucket.prefix).rstrip('/')}"
    if not re.fullmatch(r"[a-zA-Z0-9][\w.-]*", bucket.name, re.ASCII) or ".." in bucket.prefix.split("/"):
        hint = "a name has letters, digits, `-`, `_` and `.`, and a path no `..`"
        diagnostics.error(span, "invalid-value", f"{url!r} names no bucket", hint)
    if bucket.mode != "COPY" and access.mount_problem:
        message = f"{url} cannot be mounted: {access.mount_problem}"
        diagnostics.error(span, "not-deployable", message, "write `mode: COPY`")
    if bucket.mount and bucket.mount.hf_mount_args:
        diagnostics.warning(bucket.mount.span("hf_mount_args"), "ignored-key", "`hf_mount_args` has no effect here")

    if (key := STORES[store].credential_variables[0]) in (*task.envs, *task.secrets):
        identity, who = "task", f"the task's {key}"
    elif config.buckets.send_credentials:
        identity, who = "user", "your own credentials, which are sent to the nodes"
    else:
        identity, who = "node", access.identity
    lifetime = "kept after `down`" if bucket.persistent else "deleted by `down`"
    owner = "is borrowed" if bucket.url else f"is borrowed if it exists, and otherwise made, and {lifetime}"
    diagnostics.note(span, "bucket", f"{url} {owner}; the nodes reach it with {who}")
    may_create = bucket.url is None and not (access.makes_buckets and store == access.store)
    return BucketPlan(
        path=bucket.path,
        url=url,
        store=store,
        mode=bucket.mode,
        flags=_flags(bucket),
        identity=identity,
        may_create=may_create,
        persistent=bucket.persistent or not may_create,
        uploads=tuple(
            Upload(source=source, destination=key.removeprefix(f"{bucket.path}:"), digest=digests[key])
            for source, key, _ in bucket_uploads(bucket)
        ),
    )


def _flags(bucket: Bucket) -> tuple[str, ...]:
    """Return the flags for `rclone mount`."""
    flags = {**_FLAGS[bucket.mode], **_PRESETS.get((bucket.preset or "").rpartition("_")[0], {})}
    for name in CacheOptions.model_fields.keys() - {"read_only"}:
        if (value := getattr(bucket.mount_cached, name, None)) is not None:
            flags[name.replace("_", "-")] = str(value)
    if bucket.read_only and bucket.mode != "COPY":
        flags["read-only"] = "true"
    return tuple(f"--{name}={value}" for name, value in sorted(flags.items()))
