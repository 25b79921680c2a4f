"""A node that shares its machine: a directory with a home of its own, and links to whatever it mounts."""

from __future__ import annotations

import os
import shlex
import stat
import sys
from contextlib import suppress
from typing import Any, Mapping, Sequence

from skyiac.runtime.directory import read_text, write_durably
from skyiac.runtime.machine import login
from skyiac.runtime.wire import AgentError

Link = Mapping[str, Any]
"""A `skyiac.targets.common.compile.shared_host.Link`, as JSON."""

_PIP = b'#!/bin/sh\nexec "$(dirname "$0")/python" -m pip "$@"\n'


def make_links(
    directory: str, links: Sequence[Link], stale: Sequence[Link], volumes: Mapping[str, str]
) -> dict[str, str]:
    """Create a symlink for each path under `~`, and return the bind mounts for the absolute paths.

    Those are never created on the machine.
    """
    for link in stale:
        if link["path"].startswith("~") and os.path.islink(location := _in_home(directory, link)):
            os.unlink(location)
    binds = {}
    for link in links:
        source = _source(directory, link, volumes)
        if link["path"].startswith("/"):
            binds[link["path"]] = source
            continue
        location = _in_home(directory, link)
        if os.path.islink(location):
            os.unlink(location)
        elif os.path.exists(location):
            hint = "mount the volume elsewhere, or move them first"
            raise AgentError("path-in-use", f"{link['path']} holds files already", hint)
        os.makedirs(os.path.dirname(location), exist_ok=True)
        os.symlink(source, location)
    return binds


def make_environment(directory: str, env: Mapping[str, str], bashrc: str = "") -> None:
    """Give a node a virtual environment, and the conda of the login whose variables are `env`."""
    import venv

    venv.create(f"{directory}/venv", symlinks=True)
    add_pip_commands(f"{directory}/venv")
    if hook := login.conda_hook(env):
        bashrc += f"export CONDA_ENVS_PATH={shlex.quote(f'{directory}/conda')}\n. {shlex.quote(hook)}\n"
    if bashrc:
        write_durably(f"{directory}/home/.bashrc", bashrc.encode())


def site_packages(directory: str) -> str:
    return "{}/venv/lib/python{}.{}/site-packages".format(directory, *sys.version_info)


def add_pip_commands(virtual_environment: str) -> None:
    """Add `pip` scripts to a virtual environment. Without them, `pip` would be the machine's own."""
    for name in ("pip", "pip3", "pip{}.{}".format(*sys.version_info)):
        write_durably(f"{virtual_environment}/bin/{name}", _PIP)
        os.chmod(f"{virtual_environment}/bin/{name}", 0o755)


def provide_volume(path: str, name: str, label: str, *, borrowed: bool, adopt: bool) -> None:
    """Create, adopt or check a volume.

    One that skyiac owns has a file `owner` beside it, with the label of the stack that may delete it.
    """
    if borrowed or adopt:
        if not os.path.isdir(path):
            raise AgentError("volume-missing", f"there is no directory {path} to use for volume {name}")
    elif os.path.exists(path) and read_text(_owner_file(path)) != label:
        hint = "take it over with `skyiac volumes import FILE`, borrow it with `use_existing: true`, or rename"
        raise AgentError("volume-exists", f"{path} exists, and this stack did not make it", hint)
    if not borrowed:
        os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
        write_durably(_owner_file(path), label.encode())
        os.makedirs(path, exist_ok=True)


def remove_volume(path: str, label: str) -> None:
    if read_text(_owner_file(path)) == label:
        remove_tree(path)  # The owner file goes last, so that an interrupted delete can be finished.
        remove_tree(os.path.dirname(path))


def remove_tree(root: str) -> None:
    """Remove a directory. Unlike `shutil.rmtree`, this enters read-only directories, and never another filesystem."""
    waiting, emptied = [root] if os.path.exists(root) else [], []
    while waiting:
        directory = waiting.pop()
        if os.path.ismount(directory):
            raise AgentError("still-mounted", f"a filesystem is mounted at {directory}", "unmount it, and try again")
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
        raise AgentError("volume-lost", f"the directory of volume {link['volume']} is gone: {volume}", hint)
    os.makedirs(os.path.dirname(source) if link["is_upload"] else source, exist_ok=True)
    return source


def _owner_file(volume: str) -> str:
    return f"{os.path.dirname(volume)}/owner"


def _in_home(directory: str, link: Link) -> str:
    return f"{directory}/home{link['path'][1:]}"
