"""A node that is a guest on its machine: a directory with a home of its own, and links to whatever it mounts."""

from __future__ import annotations

import os
import stat
from contextlib import suppress
from typing import Any, Mapping, Sequence

from skyiac.runtime.wire import RefusalError

Link = Mapping[str, Any]
"""`skyiac.compiler.targets.guest.Link`."""


def make_links(
    directory: str, links: Sequence[Link], stale: Sequence[Link], volumes: Mapping[str, str]
) -> dict[str, str]:
    """A path under `~` is a symlink. An absolute one is never made on the machine: this gives what to bind there."""
    for link in stale:
        if link["path"].startswith("~") and os.path.islink(place := _in_home(directory, link)):
            os.unlink(place)
    binds = {}
    for link in links:
        source = _source(directory, link, volumes)
        if link["path"].startswith("/"):
            binds[link["path"]] = source
            continue
        place = _in_home(directory, link)
        if os.path.islink(place):
            os.unlink(place)
        elif os.path.exists(place):
            hint = "mount the volume elsewhere, or move them first"
            raise RefusalError("path-in-use", f"{link['path']} holds files already", hint)
        os.makedirs(os.path.dirname(place), exist_ok=True)
        os.symlink(source, place)
    return binds


def remove_tree(root: str) -> None:
    """Unlike `shutil.rmtree`, this gets into read-only directories, and never into another filesystem."""
    waiting, emptied = [root] if os.path.exists(root) else [], []
    while waiting:
        directory = waiting.pop()
        if os.path.ismount(directory):
            raise RefusalError("still-mounted", f"a filesystem is mounted at {directory}", "unmount it, and try again")
        with suppress(PermissionError):
            os.chmod(directory, stat.S_IRWXU)
        with os.scandir(directory) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(entry.path)
                else:
                    os.unlink(entry.path)
        emptied.append(directory)
    for directory in reversed(emptied):
        os.rmdir(directory)


def _source(directory: str, link: Link, volumes: Mapping[str, str]) -> str:
    if link["volume"] is None:
        source = f"{directory}/mounts/{link['path'].lstrip('/')}"
    elif os.path.isdir(volume := volumes[link["volume"]]):
        source = os.path.normpath(os.path.join(volume, link["sub_path"] or ""))
    else:
        hint = "restore it, or apply the volume's file again to start an empty one"
        raise RefusalError("volume-lost", f"the directory of volume {link['volume']} is gone: {volume}", hint)
    os.makedirs(os.path.dirname(source) if link["is_upload"] else source, exist_ok=True)
    return source


def _in_home(directory: str, link: Link) -> str:
    return f"{directory}/home{link['path'][1:]}"
