"""Lowering for the targets whose node is a directory on a shared machine."""

import posixpath
from collections.abc import Iterator
from typing import Any

from skyiac.compiler.diagnostics import Diagnostics, Span
from skyiac.compiler.model.mounts import NamedVolume
from skyiac.compiler.model.volume import VolumeSpec
from skyiac.compiler.plan import Frozen
from skyiac.compiler.targets import ClusterRequest
from skyiac.targets.common.compile.volumes import host_path_of


class Link(Frozen):
    """A path at which jobs find a volume, or a directory of the node's own."""

    path: str
    """Absolute, or under `~`."""
    volume: str | None = None
    """The volume's physical name."""
    sub_path: str | None = None
    is_upload: bool = False
    """Whether an upload creates it, as a file or a directory."""


def lower_links(
    request: ClusterRequest[Any], bubblewrap_problem: str | None, diagnostics: Diagnostics
) -> tuple[Link, ...]:
    links = dict(_links(request, diagnostics))
    for link, span in links.items():
        if link.path.startswith("/") and bubblewrap_problem:
            diagnostics.error(
                span,
                "needs-bubblewrap",
                f"`{link.path}` cannot be given to the node: {bubblewrap_problem}",
                f"write `~{link.path}` instead, or install bubblewrap and allow user namespaces",
            )
    return tuple(sorted(links, key=lambda link: link.path))


def is_borrowed_directory(spec: VolumeSpec, diagnostics: Diagnostics) -> bool:
    """Return whether a `local-dir` is borrowed, and warn of the keys that have no effect on one."""
    ignored = [("config", key) for key in spec.config.given if key != "host_path"]
    for path in [*ignored, *[("labels",)] * bool(spec.labels)]:
        diagnostics.warning(spec.span(*path), "ignored-key", f"`{'.'.join(path)}` has no effect on a local directory")
    return spec.use_existing or host_path_of(spec) is not None


def _links(request: ClusterRequest[Any], diagnostics: Diagnostics) -> Iterator[tuple[Link, Span]]:
    task = request.task
    for volume in task.volumes:
        path, span = posixpath.normpath(volume.path), task.span("volumes", volume.path)
        if isinstance(volume, NamedVolume):
            yield Link(path=path, volume=request.volumes[volume.name].physical_name, sub_path=volume.sub_path), span
        elif task.num_nodes > 1:
            message = f"{request.resources.cloud} nodes cannot share an inline volume"
            diagnostics.error(span, "does-not-fit", message, "make a `local-dir` volume, and mount it by name")
        else:
            diagnostics.note(span, "ignored-key", "this is a plain directory of the node, whose size is not enforced")
            yield Link(path=path), span
    files = task.file_mount_paths
    mounted = [posixpath.normpath(path) for path in [*files, *(volume.path for volume in task.volumes)]]
    for written, path in zip(files, mounted, strict=False):
        if path.startswith("/") and not any(path.startswith(f"{other}/") for other in mounted):
            yield Link(path=path, is_upload=True), task.span("file_mounts", written)
