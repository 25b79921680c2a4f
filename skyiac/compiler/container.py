"""Lowers `image_id: docker:...` on a target whose nodes are machines."""

import posixpath
import shlex
from typing import Any

from skyiac.compiler.diagnostics import InvalidInputError
from skyiac.compiler.plan import Frozen
from skyiac.compiler.targets import ClusterRequest


class Container(Frozen):
    """A node's container. Docker fixes these settings when it creates one, so a change replaces the node."""

    image: str
    options: tuple[str, ...] = ()
    """More arguments for `docker run`."""
    paths: tuple[str, ...] = ()
    """The paths that the task mounts outside the node's home, or may link to from there."""
    buckets: tuple[str, ...] = ()
    """The buckets that the task mounts."""


def lower_container(request: ClusterRequest[Any]) -> Container | None:
    task, image = request.task, request.resources.image_id
    if image is None or image.docker is None:
        return None
    try:
        options = [word for text in request.config.docker.run_options for word in shlex.split(text)]
    except ValueError as error:
        span = request.config.span("docker", "run_options")
        raise InvalidInputError.at(
            span, "invalid-value", f"`docker.run_options`: {error}", "check its quotes"
        ) from None
    storage = [mount.path for group in (task.volumes, request.resources.disks) for mount in group]
    files = task.file_mount_paths
    paths = {posixpath.normpath(path) for path in storage + [path for path in files if path.startswith("/")]}
    outermost = [path for path in paths if not any(path.startswith(f"{other}/") for other in paths if other[0] == "/")]
    return Container(
        image=image.docker,
        options=tuple(options),
        paths=tuple(sorted(path for path in outermost if path.startswith(("/", "~/")))),
        buckets=tuple(sorted(f"{bucket.name} at {bucket.path}" for bucket in task.buckets if bucket.mode != "COPY")),
    )
