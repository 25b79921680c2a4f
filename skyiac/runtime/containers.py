"""Runs a node's scripts in an image with Apptainer or enroot, which need neither root nor a daemon.

The image is unpacked on each node, so that it needs no FUSE and a job starts quickly. It stays read-only.
"""

from __future__ import annotations

import os
import shlex
from typing import Any, Mapping, Sequence

from skyiac.runtime.directory import write_script

Json = Mapping[str, Any]

_NAME = "image"
_LOAD_VARIABLES = '. "$0" && rm -f "$0" && exec "$@"'


def unpack_command(container: Json, local: str) -> list[str]:
    """`local` is a private directory on the node's own disk."""
    if container["runtime"] == "pyxis":
        return [*_enroot(container, local), "create", "--name", _NAME, container["file"]]
    sandbox = ["build", "--fix-perms", "--sandbox", f"{local}/{_NAME}", container["file"]]
    return ["env", f"APPTAINER_TMPDIR={local}", f"SINGULARITY_TMPDIR={local}", container["program"], "-q", *sandbox]


def wrap(
    container: Json, local: str, argv: Sequence[str], env: Mapping[str, str], cwd: str, binds: Mapping[str, Json]
) -> list[str]:
    """The command that runs `argv` in the container with `env`.

    The variables go by file: an argv would show secrets, and each runtime rewrites or drops some of its environment.
    """
    variables = f"{local}/variables.{os.urandom(8).hex()}"
    exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in env.items())
    with open(os.open(variables, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
        file.write(os.fsencode(f"{exports}cd {shlex.quote(cwd)}\n"))
    mounts = [(path, path, False) for path in (local, *container["paths"])]
    mounts += [(bind["source"], path, bind["read_only"]) for path, bind in sorted(binds.items())]
    inner = ["bash", "-c", _LOAD_VARIABLES, variables, *argv]
    if container["runtime"] == "pyxis":
        write_script(entrypoint := f"{local}/entrypoint", 'exec "$@"\n')  # In place of the image's own.
        options = [
            word
            for source, path, is_read_only in mounts
            for word in ("--mount", f"{source}:{path}:none:x-create=auto,rbind{',ro' * is_read_only}")
        ]
        return [*_enroot(container, local), "start", "--rc", entrypoint, *options, _NAME, *inner]
    options = [f"--bind={source}:{path}{':ro' * is_read_only}" for source, path, is_read_only in mounts]
    options += [container["gpu_flag"]] if container["gpu_flag"] else []
    return [
        "/usr/bin/env",
        f"PATH={container['path']}",
        container["program"],
        "-q",
        "exec",
        "--cleanenv",
        "--no-home",
        *options,
        f"{local}/{_NAME}",
        *inner,
    ]


def _enroot(container: Json, local: str) -> list[str]:
    return ["/usr/bin/env", f"ENROOT_DATA_PATH={local}", f"PATH={container['path']}", "enroot"]
