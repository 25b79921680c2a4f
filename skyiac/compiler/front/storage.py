"""Sorts `file_mounts` into copies, downloads, buckets and disks."""

import posixpath
import re
from dataclasses import dataclass, field

from skyiac.compiler.diagnostics import Diagnostics, did_you_mean, listed
from skyiac.compiler.front.disks import to_disk
from skyiac.compiler.front.paths import warn_of_login, without_trailing_slash
from skyiac.compiler.front.rules import conflict, lacks
from skyiac.compiler.model.mounts import Bucket, Download, FileCopy
from skyiac.compiler.model.resources import Disk, DiskSettings, DiskSpec
from skyiac.compiler.model.task_file import StorageSpec, TaskFile
from skyiac.compiler.source import quoted
from skyiac.compiler.stores import STORE_OF_SCHEME
from skyiac.compiler.tree import Node

_URL = re.compile("([a-zA-Z][a-zA-Z0-9+.-]*)://(.*)", re.DOTALL)
_AZURE_CONTAINER = re.compile(r"https://[a-z0-9]+\.blob\.core\.windows\.net/(.+)", re.DOTALL)


@dataclass
class FileMounts:
    copies: list[FileCopy] = field(default_factory=list)
    downloads: list[Download] = field(default_factory=list)
    buckets: list[Bucket] = field(default_factory=list)
    disks: list[Disk] = field(default_factory=list)


def sort_file_mounts(task: TaskFile, diagnostics: Diagnostics) -> FileMounts:
    mounts = FileMounts()
    for written, spec in task.file_mounts.items():
        node = task.node.entries["file_mounts"].entries[written]
        path = without_trailing_slash(written, node.name_span, diagnostics)
        if any(part.pending for part in (node, *node.entries.values(), *(node.child("source") or node).items)):
            continue  # What it is depends on a variable that has no value yet.
        if node.text is not None:
            _add_copy(mounts, path, node, diagnostics)
        elif _is_disk(spec, diagnostics):
            mounts.disks.append(_to_disk(path, spec, diagnostics))
        elif bucket := _to_bucket(path, spec, diagnostics):
            mounts.buckets.append(bucket)
    return mounts


def _add_copy(mounts: FileMounts, path: str, node: Node, diagnostics: Diagnostics) -> None:
    source = node.text or ""
    located = Node({"path": Node(path, node.name_span), "source": node, "url": node}, node.span, node.key_span)
    if not source:
        message = f"the source of {quoted(path)} is empty"
        diagnostics.note(node.span, "empty-source", message, "give a path or a URL, or remove the mount")
    elif not _URL.fullmatch(source):
        source = without_trailing_slash(source, node.span, diagnostics)
        mounts.copies.append(FileCopy.model_construct(path=path, source=source).located(located))
    elif source.startswith(("http://", "https://")) and not _AZURE_CONTAINER.fullmatch(source):
        warn_of_login(node, diagnostics)
        mounts.downloads.append(Download.model_construct(path=path, url=source).located(located))
    elif bucket := _bucket_at(path, node, diagnostics):
        mounts.buckets.append(bucket.but(mode="COPY").located(located))


def _bucket_at(path: str, node: Node, diagnostics: Diagnostics) -> Bucket | None:
    """Return the bucket that a URL names."""
    url = node.text or ""
    scheme, _, rest = url.partition("://")
    store = STORE_OF_SCHEME.get(scheme)
    if azure := _AZURE_CONTAINER.fullmatch(url):
        store, rest = "azure", azure[1]
    if store is None:
        schemes = [f"{known}://" for known in STORE_OF_SCHEME]
        message = f"{quoted(url)} is not the URL of a bucket"
        if scheme == "https":
            diagnostics.note(node.span, "unsupported-mount", message, "to download it, make it the mount's whole value")
        else:
            hint = did_you_mean(f"{scheme}://", schemes) or f"a bucket's URL starts with {listed(schemes)}"
            diagnostics.error(node.span, "invalid-value", message, hint)
        return None
    if store == "ibm":  # The region comes first.
        rest = rest.partition("/")[2]
    name, _, prefix = (rest, "", "") if store == "hf" else rest.partition("/")
    if not name:
        hint = f"write `{scheme}://NAME`; if a variable gives the name, pass it with `--env`"
        diagnostics.note(node.span, "empty-source", f"{quoted(url)} names no bucket", hint)
        return None
    return Bucket.model_construct(path=path, name=name, store=store, url=url, prefix=prefix.strip("/"))


def _is_disk(spec: StorageSpec, diagnostics: Diagnostics) -> bool:
    disk_keys = [node for key in DiskSettings.model_fields if (node := spec.config.node.get(key))]
    if disk_keys and lacks(spec, "store"):
        message = "this mount is a disk, going by its `config`; SkyPilot would have made a bucket"
        diagnostics.note(disk_keys[0].name_span, "implied-disk", message, "add `store: volume`")
        return True
    if spec.store not in ("volume", None):
        for node in disk_keys:
            message = "this has no effect: it is for a disk, and the mount is a bucket"
            diagnostics.warning(node.name_span, "ignored-key", message, "remove it, or write `store: volume`")
    return spec.store == "volume"


def _to_disk(path: str, spec: StorageSpec, diagnostics: Diagnostics) -> Disk:
    for key in (("mode",), ("type",), ("config", "mount"), ("config", "mount_cached")):
        if node := spec.node.get(*key):
            diagnostics.note(node.name_span, "ignored-key", f"`{key[-1]}` has no effect: it is for a bucket")
    if len(spec.source) > 1 or any(map(_URL.fullmatch, spec.source)):
        message = "the `source` of a disk must be one local path"
        diagnostics.error(spec.span("source"), "invalid-value", message, "copy the rest with mounts of their own")
    settings = {
        key: getattr(spec.config, key) for key in spec.config.model_fields_set & DiskSettings.model_fields.keys()
    }
    disk = DiskSpec.model_construct(path=path, name=spec.name, auto_delete=not spec.persistent, **settings)
    node = spec.node._replace(value={**spec.node.drop("config", "store", "type").entries, **spec.config.node.entries})
    return to_disk(disk.located(node), diagnostics, source=spec.source[0] if spec.source else None)


def _to_bucket(path: str, spec: StorageSpec, diagnostics: Diagnostics) -> Bucket | None:
    source = spec.node.get("source")
    is_url = source is not None and _URL.fullmatch(source.text or "") is not None
    bucket = _borrowed(path, spec, diagnostics) if is_url else _named(path, spec, diagnostics)
    if bucket is None:
        return None
    for key, mode in (
        (("type",), "MOUNT_CACHED"),
        (("config", "mount_cached"), "MOUNT_CACHED"),
        (("config", "mount"), "MOUNT"),
    ):
        if (node := spec.node.get(*key)) and _mode_of(spec) not in (mode, None):
            message = f"`{'.'.join(key)}` is only for `mode: {mode}`"
            diagnostics.error(node.name_span, "conflict", message, f"write `mode: {mode}`, or remove it")
    options = spec.config.mount or spec.config.mount_cached
    return bucket.but(
        mode=spec.mode,
        persistent=spec.persistent is not False,
        read_only=bool(options and options.read_only) or (spec.type or "").endswith("_RO"),
        preset=spec.type,
        mount=spec.config.mount,
        mount_cached=spec.config.mount_cached,
    ).located(spec.node.put(("url",), source) if source and is_url else spec.node)


def _mode_of(spec: StorageSpec) -> str | None:
    """Return a bucket's mode, or None if it is invalid, which has been reported."""
    return spec.mode if "mode" in spec.model_fields_set or lacks(spec, "mode") else None


def _borrowed(path: str, spec: StorageSpec, diagnostics: Diagnostics) -> Bucket | None:
    nodes = spec.node.entries
    bucket = _bucket_at(path, nodes["source"], diagnostics)
    if spec.name:
        message = "a bucket with a URL as its `source` has its name already"
        conflict(nodes["source"], nodes["name"], message, "remove `name`", diagnostics)
    if bucket and spec.store not in (None, bucket.store):
        message = f"the URL is in `{bucket.store}`, and skyiac does not copy buckets to `{spec.store}`"
        diagnostics.note(spec.span("store"), "unsupported-mount", message, "remove `store` to use it where it is")
    if bucket and bucket.prefix and bucket.store != "azure" and _mode_of(spec) not in ("COPY", None):
        hint = "mount the whole bucket, or write `mode: COPY`"
        diagnostics.error(spec.span("source"), "invalid-value", "only a whole bucket can be mounted", hint)
    return bucket


def _named(path: str, spec: StorageSpec, diagnostics: Diagnostics) -> Bucket | None:
    if not spec.name:
        if spec.name == "" or (lacks(spec, "name") and (spec.source or lacks(spec, "source"))):
            hint = "add `name` for a bucket of your own, or give the URL of one as `source`"
            diagnostics.error(spec.span("name"), "missing-key", f"the bucket at {quoted(path)} needs `name`", hint)
        return None
    if _URL.fullmatch(spec.name):
        message = "a bucket's `name` cannot be a URL"
        diagnostics.error(spec.span("name"), "invalid-value", message, "give the URL as `source` instead")
    is_list = bool((spec.node.get("source") or spec.node).items)
    uploads = tuple(
        without_trailing_slash(source, spec.span("source", index), diagnostics)
        for index, source in enumerate(spec.source)
        if source
    )
    if any(map(_URL.fullmatch, uploads)) or len(set(map(posixpath.basename, uploads))) < len(uploads):
        message = "a list in `source` must be local paths, each with another last part"
        diagnostics.error(spec.span("source"), "invalid-value", message, "give the others mounts of their own")
    store = None if spec.store == "volume" else spec.store
    contents = bool(uploads) and not is_list
    return Bucket.model_construct(path=path, name=spec.name, store=store, uploads=uploads, uploads_contents=contents)
