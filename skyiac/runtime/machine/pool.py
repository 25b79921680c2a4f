"""A host of an SSH pool. All that skyiac keeps on it, but for claims and the start at boot, lies in one directory.

The client calls these through `admin`. It gives names and not paths, since only the host knows its user's home.
"""

from __future__ import annotations

import errno
import glob
import os
import re
import shlex
import shutil
import socket
import sys
import venv
from contextlib import suppress
from typing import Any, Mapping, Sequence

from skyiac.runtime import admin, guest, hardware, processes
from skyiac.runtime.directory import AgentDirectory, read_text, remove, write_durably
from skyiac.runtime.machine import autostart, claims, container
from skyiac.runtime.programs import login_home, run
from skyiac.runtime.wire import RefusalError

Json = Mapping[str, Any]

_ROOT = ".skyiac-pool"
_MARK = "incarnation"
"""Written last, so that a directory without it is no node yet."""
_CONDA_HOMES = ("~/miniforge3", "~/miniconda3", "~/anaconda3", "/opt/conda")
_PIP = '#!/bin/sh\nexec "$(dirname "$0")/python" -m pip "$@"\n'


def survey(tools: Sequence[str]) -> dict[str, Any]:
    """Changes nothing."""
    env = _login_environment()
    found = {tool for tool in tools if tool != "sudo" and shutil.which(tool, path=env.get("PATH"))}
    # Even asking sudo is logged, so only a member of an administrators' group does.
    may_be_admin = not {"sudo", "wheel", "admin", "root"}.isdisjoint(run(["id", "-Gn"]).stdout.split())
    found |= {"sudo"} if may_be_admin and run(["sudo", "-n", "true"]).returncode == 0 else set()
    found |= {"conda"} if _conda_hook(env) else set()
    return {
        "identity": f"{socket.gethostname()} {read_text('/proc/sys/kernel/random/boot_id')}",
        "user": claims.user_name(),
        "hardware": hardware.detect(env),
        "claims": list(claims.all_claims().values()),
        "free_bytes": min(shutil.disk_usage(place).free for place in (login_home(), claims.DIRECTORY)),
        "tools": sorted(found),
        "bubblewrap_problem": admin.bubblewrap_problem(),
    }


def provide_node(
    name: str, cluster: str, share: Json, links: Sequence[guest.Link], stale: Sequence[guest.Link],
    volumes: Mapping[str, str], inherited: str, in_container: bool,
) -> dict[str, Any]:  # fmt: skip
    """Make or update a node. One that cannot be made leaves nothing, and no claim. `inherited` matches variables."""
    directory, env = _node_directory(name), _login_environment()
    is_new = not os.path.exists(f"{directory}/{_MARK}")
    if in_container and (docker := run(["docker", "version"], env)).returncode:
        message = f"`image_id` needs Docker: {docker.stderr.strip()}"
        raise RefusalError("missing-tool", message, f"install it, and add {claims.user_name()} to the group `docker`")
    _keep_gpus_in_use(name, share)
    try:
        devices = claims.claim(name, cluster, hardware.detect(env), share)
        if is_new:
            _make_node(directory, env, with_python=not in_container)
        binds = guest.make_links(directory, links, stale, volumes)
    except (OSError, RefusalError) as error:
        if is_new:
            _remove_files(name)
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            hint = f"free some space in {login_home()} and {claims.DIRECTORY}"
            raise RefusalError("disk-full", "its disk is full", hint) from None
        raise
    kept = {variable: value for variable, value in env.items() if re.fullmatch(inherited, variable)}
    if not in_container:
        kept.update(PATH=f"{directory}/venv/bin:{env.get('PATH', os.defpath)}", VIRTUAL_ENV=f"{directory}/venv")
    packages = "{}/venv/lib/python{}.{}/site-packages".format(directory, *sys.version_info)
    return {
        "directory": directory,
        "incarnation": read_text(f"{directory}/{_MARK}"),
        "python": sys.executable,
        "version": sys.version_info[:2],
        "lacks_pip": None if in_container or glob.glob(f"{glob.escape(packages)}/pip-*.dist-info") else packages,
        "ip": os.environ["SSH_CONNECTION"].split()[2],
        "devices": devices,
        "binds": binds,
        "env": kept,
    }


def install_own_pip(name: str) -> None:
    """For a Python that is too old for the pip that the client would send."""
    run([f"{_node_directory(name)}/venv/bin/python", "-m", "ensurepip"])


def inspect_node(name: str, volumes: Mapping[str, str]) -> dict[str, Any] | None:
    if not os.path.exists(f"{_node_directory(name)}/{_MARK}"):
        return None
    lost = [volume for volume, path in volumes.items() if not os.path.isdir(path)]
    return {"is_claimed": name in claims.all_claims(), "lost_volumes": lost}


def release_node(agent_dir: str) -> None:
    """For a node that halts: others may have its share of the host. Its files stay, and `provide_node` claims anew."""
    if AgentDirectory(agent_dir).read_surroundings().get("container"):
        container.stop(agent_dir, os.environ)
    claims.release(os.path.basename(os.path.dirname(agent_dir)))


def remove_node(name: str, in_container: bool) -> None:
    directory = _node_directory(name)
    _end_processes(directory)
    if in_container:
        container.remove(f"{directory}/agent", os.environ)
    _remove_files(name)


def provide_volume(name: str, label: str, host_path: str | None, borrowed: bool, adopt: bool) -> str:
    """skyiac's own is `volumes/NAME/data`, beside a file `owner` with the label of the stack that may delete it."""
    path = os.path.join(login_home(), os.path.expanduser(host_path)) if host_path else _volume_directory(name)
    if borrowed or adopt:
        if not os.path.isdir(path):
            raise RefusalError("volume-missing", f"there is no directory {path} to use for volume {name}")
    elif os.path.exists(path) and read_text(f"{os.path.dirname(path)}/owner") != label:
        hint = "take it over with `skyiac volumes import FILE`, borrow it with `use_existing: true`, or rename"
        raise RefusalError("volume-exists", f"{path} exists, and this stack did not make it", hint)
    if not borrowed:
        _make_private(os.path.dirname(path))
        write_durably(f"{os.path.dirname(path)}/owner", label.encode())
        os.makedirs(path, exist_ok=True)
    return path


def has_volume(path: str) -> bool:
    return os.path.isdir(path)


def remove_volume(name: str, label: str) -> None:
    parent = os.path.dirname(path := _volume_directory(name))
    if read_text(f"{parent}/owner") == label:
        guest.remove_tree(path)  # The mark goes last, so that an interrupted delete can be finished.
        guest.remove_tree(parent)
    _tidy()


def labelled() -> list[tuple[str, str, str, list[str]]]:
    """The type, name, label and paths of each node, claim and volume of this user's."""
    root, found = f"{login_home()}/{_ROOT}", []
    claimed = {name for name, claim in claims.all_claims().items() if claim["user"] == claims.user_name()}
    for name in claimed.union(map(os.path.basename, glob.glob(f"{glob.escape(root)}/nodes/*"))):
        if named := re.fullmatch(r".+-([0-9a-f]{12})-\d+", name):
            paths = [path for path in (_node_directory(name), claims.path_of(name)) if os.path.exists(path)]
            found.append(("node", name, named[1], paths))
    for directory in glob.glob(f"{glob.escape(root)}/volumes/*"):
        if label := read_text(f"{directory}/owner"):
            found.append(("local-dir", os.path.basename(directory), label, [directory]))
    return found


def _keep_gpus_in_use(name: str, share: Json) -> None:
    held = claims.all_claims().get(name, {"devices": []})["devices"]
    if share["count"] < len(held) and processes.Marks(f"{_node_directory(name)}/agent").find(daemons=False):
        message = "the cluster cannot give up GPUs while its jobs may be using them"
        raise RefusalError("gpus-in-use", message, "wait for the jobs or cancel them, and try again")


def _make_node(directory: str, env: Mapping[str, str], *, with_python: bool) -> None:
    _end_processes(directory)  # An agent can outlive the deletion of its directory.
    _make_private(f"{directory}/home/sky_workdir")
    if with_python:
        venv.create(f"{directory}/venv", symlinks=True)
        for name in ("pip", "pip3"):
            write_durably(f"{directory}/venv/bin/{name}", _PIP.encode())
            os.chmod(f"{directory}/venv/bin/{name}", 0o755)
        if hook := _conda_hook(env):
            lines = f"export CONDA_ENVS_PATH={shlex.quote(f'{directory}/conda')}\n. {shlex.quote(hook)}\n"
            write_durably(f"{directory}/home/.bashrc", lines.encode())
    write_durably(f"{directory}/{_MARK}", os.urandom(16).hex().encode())


def _end_processes(directory: str) -> None:
    agent = AgentDirectory(f"{directory}/agent")
    admin.uninstall(agent, f"{directory}/home")
    autostart.disable(agent)


def _remove_files(name: str) -> None:
    remove(f"{_node_directory(name)}/{_MARK}")
    claims.release(name)
    guest.remove_tree(_node_directory(name))
    _tidy()


def _tidy() -> None:
    for path in ("nodes", "volumes", ""):
        with suppress(OSError):
            os.rmdir(f"{login_home()}/{_ROOT}/{path}")


def _make_private(path: str) -> None:
    os.makedirs(f"{login_home()}/{_ROOT}", mode=0o700, exist_ok=True)
    os.makedirs(path, exist_ok=True)


def _node_directory(name: str) -> str:
    return f"{login_home()}/{_ROOT}/nodes/{name}"


def _volume_directory(name: str) -> str:
    return f"{login_home()}/{_ROOT}/volumes/{name}/data"


def _login_environment() -> dict[str, str]:
    """What the user has at a terminal: CUDA, a proxy and conda are often set up only in the profile."""
    listing = run(["bash", "-lc", "printf '\\0'; exec env -0"], timeout=30).stdout.split("\0")[1:]
    return {**os.environ, **dict(pair.split("=", 1) for pair in listing if "=" in pair)}


def _conda_hook(env: Mapping[str, str]) -> str | None:
    on_path = shutil.which("conda", path=env.get("PATH"))
    homes = [os.path.dirname(os.path.dirname(os.path.realpath(on_path)))] if on_path else []
    hooks = (f"{os.path.expanduser(home)}/etc/profile.d/conda.sh" for home in (*homes, *_CONDA_HOMES))
    return next(filter(os.path.exists, hooks), None)
