"""What holds for a volume on any cloud that sells storage by size."""

from typing import Any

from skyiac.compiler.diagnostics import Diagnostics
from skyiac.compiler.model.volume import VolumeSpec
from skyiac.compiler.plan import Location
from skyiac.compiler.targets import VolumeRequest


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
    if "access_mode" in spec.config.model_fields_set and spec.config.access_mode != "ReadWriteMany":
        message = f"`config.access_mode` has no effect: several clusters can write to a `{spec.type}` at once"
        diagnostics.warning(spec.span("config", "access_mode"), "ignored-key", message)
