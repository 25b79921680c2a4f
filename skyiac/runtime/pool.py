"""Nodes and volumes on a host of an SSH pool. Apart from claims and the start at boot, all are in one directory.

The client calls these through `admin`. It passes names and not paths, since only the host knows its user's home.
"""

from __future__ import annotations

import errno
import glob
import hashlib
import os
import re
import shutil
import socket
import sys
from contextlib import suppress
from typing import Any, Mapping, Sequence

from skyiac.runtime import admin, guest, hardware, processes
from skyiac.runtime.directory import AgentDirectory, read_text, remove, write_durably
from skyiac.runtime.machine import autostart, claims, container, login, peers
from skyiac.runtime.machine.docker import Docker
from skyiac.runtime.programs import login_home, run
from skyiac.runtime.wire import AgentError

Json = Mapping[str, Any]

_ROOT = ".skyiac-pool"
_INCARNATION_FILE = "incarnation"
"""The file that is written last, so that a directory without it is not a node yet."""


def survey(tools: Sequence[str]) -> dict[str, Any]:
    """The host's identity, hardware, claims and tools. This changes nothing."""
    env = login.environment()
    found = {tool for tool in tools if tool != "sudo" and shutil.which(tool, path=env.get("PATH"))}
    found |= {"sudo"} if autostart.is_administrator() and run(["sudo", "-n", "true"]).returncode == 0 else set()
    found |= {"conda"} if login.conda_hook(env) else set()
    return {
        "identity": f"{socket.gethostname()} {read_text('/proc/sys/kernel/random/boot_id')}",
        "machine": _machine_identity(),
        "user": claims.user_name(),
        "hardware": hardware.detect(env),
        "claims": list(claims.all_claims().values()),
        "free_bytes": min(shutil.disk_usage(location).free for location in (login_home(), claims.DIRECTORY)),
        "tools": sorted(found),
        "bubblewrap_problem": admin.bubblewrap_problem(),
        "caller_ip": os.environ["SSH_CONNECTION"].split()[0],
    }


def provide_node(
    name: str, cluster: str, share: Json, links: Sequence[guest.Link], stale: Sequence[guest.Link],
    volumes: Mapping[str, str], inherited: str, in_container: bool,
) -> dict[str, Any]:  # fmt: skip
    """Create or update a node.

    A failed creation leaves no files or claim. `inherited` matches the login's variables that the node gets.
    """
    directory, env = _node_directory(name), login.environment()
    _unlink_if_link(directory)
    is_new = not os.path.exists(f"{directory}/{_INCARNATION_FILE}")
    if in_container and (docker := run(["docker", "version"], env)).returncode:
        message = f"`image_id` needs Docker: {docker.stderr.strip()}"
        raise AgentError("missing-tool", message, f"install it, and add {claims.user_name()} to the group `docker`")
    is_busy = not is_new and bool(processes.Marks(f"{directory}/agent").find(daemons=False))
    try:
        devices = claims.claim(name, cluster, hardware.detect(env), share, is_busy=is_busy)
        if is_new:
            _make_node(directory, env, with_python=not in_container)
        binds = guest.make_links(directory, links, stale, volumes)
    except (OSError, AgentError) as error:
        if is_new:
            _remove_files(name)
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            hint = f"free some space in {login_home()} and {claims.DIRECTORY}"
            raise AgentError("disk-full", "its disk is full", hint) from None
        raise
    kept = login.filter_inherited(env, inherited)
    if not in_container:
        kept.update(PATH=f"{directory}/venv/bin:{env.get('PATH', os.defpath)}", VIRTUAL_ENV=f"{directory}/venv")
    packages = guest.site_packages(directory)
    return {
        "directory": directory,
        "incarnation": read_text(f"{directory}/{_INCARNATION_FILE}"),
        "python": sys.executable,
        "version": sys.version_info[:2],
        "lacks_pip": None if in_container or glob.glob(f"{glob.escape(packages)}/pip-*.dist-info") else packages,
        "ip": _server_address(),
        "devices": devices,
        "binds": binds,
        "env": kept,
    }


def install_own_pip(name: str) -> None:
    """Install the pip that comes with the node's Python, which is too old for the pip that the client would send."""
    run([f"{_node_directory(name)}/venv/bin/python", "-m", "ensurepip"])


def inspect_node(name: str, volumes: Mapping[str, str]) -> dict[str, Any] | None:
    if not os.path.exists(f"{_node_directory(name)}/{_INCARNATION_FILE}"):
        return None
    lost = [volume for volume, path in volumes.items() if not os.path.isdir(path)]
    return {"is_claimed": name in claims.all_claims(), "lost_volumes": lost}


def find_node(name: str, ip: str) -> dict[str, Any] | None:
    """Look for the node over a new route. `ip` is the address that it has had so far."""
    if (incarnation := read_text(f"{_node_directory(name)}/{_INCARNATION_FILE}")) is None:
        return None
    return {"incarnation": incarnation, "has_ip": _is_own_address(ip), "ip": _server_address()}


def release_node(agent_dir: str) -> None:
    """Release an autostopped node's share of the host. Its files stay, and `provide_node` claims a share again."""
    if AgentDirectory(agent_dir).read_wrapper_config().get("container"):
        container.stop(agent_dir, os.environ)
    claims.release(os.path.basename(os.path.dirname(agent_dir)))


def remove_node(name: str, image: str | None) -> None:
    directory = _node_directory(name)
    _unlink_if_link(directory)
    _end_processes(directory)
    if image:
        container.remove(f"{directory}/agent", os.environ)
        Docker(os.environ).remove_image(image)
    _remove_files(name)
    peers.leave(f"{directory}/agent", f"{directory}/home")  # Last, since it writes a file, and the disk may be full.


def provide_volume(name: str, label: str, host_path: str | None, borrowed: bool, adopt: bool) -> str:
    path = os.path.join(login_home(), os.path.expanduser(host_path)) if host_path else _volume_directory(name)
    if not (borrowed or adopt):
        _make_private(f"{login_home()}/{_ROOT}/volumes")
    guest.provide_volume(path, name, label, borrowed=borrowed, adopt=adopt)
    return path


def has_volume(path: str) -> bool:
    return os.path.isdir(path)


def remove_volume(name: str, label: str) -> None:
    guest.remove_volume(_volume_directory(name), label)
    _remove_empty_directories()


def labelled() -> list[tuple[str, str, str, list[str]]]:
    """The type, name, label and paths of each node, claim and volume of this user's."""
    root, found = f"{login_home()}/{_ROOT}", []
    own = (name for name, claim in claims.all_claims().items() if claim["user"] == claims.user_name())
    claimed = {name for name in own if not claims.is_local(name)}
    directories = (path for path in glob.glob(f"{glob.escape(root)}/nodes/*") if not os.path.islink(path))
    for name in claimed.union(map(os.path.basename, directories)):
        if named := re.fullmatch(r".+-([0-9a-f]{12})-\d+", name):
            paths = [path for path in (_node_directory(name), claims.path_of(name)) if os.path.exists(path)]
            found.append(("node", name, named[1], paths))
    for directory in glob.glob(f"{glob.escape(root)}/volumes/*"):
        if label := read_text(f"{directory}/owner"):
            found.append(("local-dir", os.path.basename(directory), label, [directory]))
    return found


def _machine_identity() -> str | None:
    """An identity that survives reboots. It is hashed, since a machine id is confidential."""
    machine_id = (read_text("/etc/machine-id") or "").strip()
    return (
        hashlib.sha256(f"skyiac {socket.gethostname()} {machine_id}".encode()).hexdigest()[:16] if machine_id else None
    )


def _server_address() -> str:
    return os.environ["SSH_CONNECTION"].split()[2]


def _is_own_address(ip: str) -> bool:
    with suppress(OSError), socket.socket(socket.AF_INET6 if ":" in ip else socket.AF_INET) as probe:
        probe.bind((ip, 0))
        return True
    return False


def _make_node(directory: str, env: Mapping[str, str], *, with_python: bool) -> None:
    _end_processes(directory)  # An agent can outlive the deletion of its directory.
    _make_private(f"{directory}/home/sky_workdir")
    if with_python:
        guest.make_environment(directory, env)
    write_durably(f"{directory}/{_INCARNATION_FILE}", os.urandom(16).hex().encode())


def _end_processes(directory: str) -> None:
    agent = AgentDirectory(f"{directory}/agent")
    admin.uninstall(agent, f"{directory}/home")
    autostart.disable(agent)


def _remove_files(name: str) -> None:
    remove(f"{_node_directory(name)}/{_INCARNATION_FILE}")
    head = _node_directory(f"{name.rpartition('-')[0]}-0")
    if os.path.islink(head) and os.readlink(head) == name:
        remove(head)
    claims.release(name)
    guest.remove_tree(_node_directory(name))
    _remove_empty_directories()


def _unlink_if_link(directory: str) -> None:
    """Remove the link that `peers` makes from the head's path to a worker, which a head must not take for its own."""
    if os.path.islink(directory):
        remove(directory)


def _remove_empty_directories() -> None:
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
