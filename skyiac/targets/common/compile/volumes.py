"""Checks of a volume file that several targets share."""

import posixpath
from typing import Any

from skyiac.compiler.diagnostics import Diagnostics
from skyiac.compiler.front.rules import lacks
from skyiac.compiler.model.volume import VolumeSpec
from skyiac.compiler.plan import Location
from skyiac.compiler.targets import VolumeRequest
from skyiac.targets.common.config import HostPathConfig, SharingConfig


def report_missing(volume: VolumeSpec, what: str, hint: str, diagnostics: Diagnostics, at: str = "type") -> None:
    span = volume.span(at if volume.node.get(at) else "type")
    diagnostics.error(span, "missing-key", f"this `{volume.type}` volume needs {what}", hint)


def require_size(volume: VolumeSpec, diagnostics: Diagnostics) -> None:
    if not volume.use_existing and lacks(volume, "size"):
        report_missing(volume, "`size`", "add `size: 100Gi`, or `use_existing: true` to borrow one", diagnostics)


def check_host_path(volume: VolumeSpec, diagnostics: Diagnostics, *, is_required: bool, allows_home: bool) -> None:
    if is_required and lacks(volume.config, "host_path"):
        report_missing(volume, "`config.host_path`", "add `config: {host_path: /the/directory}`", diagnostics)
    if (path := host_path_of(volume)) is None:
        return
    is_rooted = path.startswith("/") or (allows_home and path.startswith("~/"))
    if not is_rooted or not posixpath.normpath(path).strip("/"):
        message, hint = "`config.host_path` must be an absolute path other than `/`", "write the directory's full path"
        diagnostics.error(volume.span("config", "host_path"), "invalid-path", message, hint)


def host_path_of(volume: VolumeSpec) -> str | None:
    return volume.config.view(HostPathConfig).host_path


def check_growth(request: VolumeRequest[Any], location: Location, diagnostics: Diagnostics) -> None:
    spec, before = request.spec, request.previous
    if before is None or before.borrowed or spec.use_existing or before.placement != location:
        return
    if (spec.size or 0) < (before.size_gib or 0):
        message = f"the volume has {before.size_gib} GiB, and a `{spec.type}` only grows"
        diagnostics.error(spec.span("size"), "cannot-shrink", message, "make a smaller one, and copy the data to it")


def note_unused_settings(spec: VolumeSpec, diagnostics: Diagnostics, *, has_labels: bool) -> None:
    if spec.labels and not has_labels:
        why = "what is borrowed is never changed" if spec.use_existing else f"a `{spec.type}` has none"
        diagnostics.warning(spec.span("labels"), "ignored-key", f"`labels` has no effect: {why}")
    sharing = spec.config.view(SharingConfig)
    if "access_mode" in sharing.model_fields_set and sharing.access_mode != "ReadWriteMany":
        message = f"`config.access_mode` has no effect: several clusters can write to a `{spec.type}` at once"
        diagnostics.warning(spec.span("config", "access_mode"), "ignored-key", message)
