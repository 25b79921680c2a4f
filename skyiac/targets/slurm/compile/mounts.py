"""Lowers a task's image, and its mounts of the shared filesystem."""

import hashlib
import posixpath
from collections.abc import Iterator

from skyiac.compiler.diagnostics import Diagnostics, InvalidInputError, Span
from skyiac.compiler.model.accelerators import GPUS
from skyiac.targets.slurm.compile.facts import SiteFacts
from skyiac.targets.slurm.compile.fit import Request
from skyiac.targets.slurm.compile.layout import HostMount, Image
from skyiac.targets.slurm.config import SlurmConfig


def lower_image(request: Request, site: SiteFacts) -> Image | None:
    needs = request.resources
    if needs.image_id is None or (image := needs.image_id.docker) is None:
        return None
    if site.container_runtime is None:
        message = f"slurm/{site.site.name} cannot run an image: it has no pyxis, and no Apptainer on your PATH"
        hint = (
            "load Apptainer's module in your profile there, or remove `image_id` and install what you need in `setup`"
        )
        raise InvalidInputError.at(needs.span("image_id"), "does-not-fit", message, hint)
    suffix = "sqsh" if site.container_runtime == "pyxis" else "sif"
    file = image if image.startswith("/") else f"image-{hashlib.sha256(image.encode()).hexdigest()[:12]}.{suffix}"
    gpu = needs.accelerators and GPUS.get(needs.accelerators.name)
    flag = None if needs.accelerators is None else "--rocm" if gpu and gpu.maker == "amd" else "--nv"
    return Image(runtime=site.container_runtime, image=image, file=file, gpu_flag=flag)


def lower_host_mounts(
    request: Request, site: SiteFacts, diagnostics: Diagnostics, *, has_image: bool
) -> tuple[HostMount, ...]:
    mounts = {}
    for path, host_path, mode, span in _asked(request, site.site.name, has_image=has_image):
        is_read_only, problem = mode == "ro", None if has_image else site.bubblewrap_problem
        needs_bind = path.startswith("/") and path != posixpath.normpath(host_path)
        if problem and needs_bind:
            hint = f"write `~{path}` or `{host_path}` as its path"
            diagnostics.error(span, "needs-bubblewrap", f"`{path}` cannot be given to the node: {problem}", hint)
        elif problem and is_read_only:
            hint = "write `mode: rw` to let jobs write to it, or run them in an image"
            diagnostics.error(span, "needs-bubblewrap", f"`{path}` cannot be made read-only: {problem}", hint)
        is_bound = has_image or needs_bind or is_read_only
        mounts[path] = HostMount(path=path, host_path=host_path, read_only=is_read_only, is_bound=is_bound)
    return tuple(mount for _, mount in sorted(mounts.items()))


def _asked(request: Request, cluster: str, *, has_image: bool) -> Iterator[tuple[str, str, str, Span]]:
    settings = request.config.section(SlurmConfig)
    for level in (settings, settings.of_cluster(cluster)) if has_image else ():
        for path, mount in level.container_mounts.items():
            yield posixpath.normpath(path), mount.host_path, mount.mode, level.span("container_mounts", path)
    for own in request.task.host_paths:
        yield posixpath.normpath(own.path), own.host_path, own.mode, request.task.span("volumes", own.path)
