"""Bind-mounts a node's files at absolute paths with bubblewrap, without writing to the machine's own paths."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import Any, Mapping


def bubblewrap_options(binds: Mapping[str, Mapping[str, Any]], skeleton: str) -> list[str]:
    """The `bwrap` options that mount `binds`.

    bubblewrap creates a missing mount point, so its parent must not be the machine's real directory. Such a parent is
    rebuilt under `skeleton`, with each real entry bound into it. What a job creates directly in it lands in `skeleton`,
    where the node's later jobs find it.
    """
    targets = {os.path.realpath(target): bind for target, bind in binds.items()}
    rebuilt = set()
    for target, bind in targets.items():
        is_nested = any(target.startswith(f"{other}/") for other in targets)
        is_ready = os.path.exists(target) and os.path.isdir(target) == os.path.isdir(bind["source"])
        if not is_nested and not is_ready:
            parent = os.path.dirname(target)
            while not os.path.isdir(parent):
                parent = os.path.dirname(parent)
            rebuilt.add(parent)

    options = [] if "/" in rebuilt else ["--dev-bind", "/", "/"]
    for directory in sorted(rebuilt):
        options += _rebuild(directory, os.path.join(skeleton, directory.replace("/", "%")), {*targets, *rebuilt})
    for target, bind in sorted(targets.items()):
        options += ["--ro-bind" if bind["read_only"] else "--bind", bind["source"], target]
    return options


def _rebuild(directory: str, copy: str, covered: set[str]) -> list[str]:
    os.makedirs(copy, exist_ok=True)
    options = ["--bind", copy, directory]
    with suppress(PermissionError), os.scandir(directory) as entries:
        for entry in entries:
            if entry.is_symlink():
                with suppress(FileExistsError, FileNotFoundError):
                    os.symlink(os.readlink(entry.path), os.path.join(copy, entry.name))
            elif entry.path not in covered:
                options += ["--dev-bind-try", entry.path, entry.path]
    return options
