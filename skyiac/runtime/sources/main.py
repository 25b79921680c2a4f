"""Puts a task's remote sources on this node. The client calls these through `admin`."""

from __future__ import annotations

import json
import os
from typing import Any, List, Mapping, Sequence, Tuple

from skyiac.runtime import binaries, processes, programs
from skyiac.runtime.binaries import RCLONE
from skyiac.runtime.directory import AgentDirectory, read_text, write_durably
from skyiac.runtime.download import download
from skyiac.runtime.files.destination import lstat_or_none
from skyiac.runtime.files.mirror import free_suffix
from skyiac.runtime.machine import login
from skyiac.runtime.pod import downloads
from skyiac.runtime.sources import bucket_copy, bucket_replay, rclone, stores
from skyiac.runtime.sources.git import check_out
from skyiac.runtime.sources.mounts import Mount, can_allow_other
from skyiac.runtime.wire import AgentError

Json = Mapping[str, Any]
Conflicts = List[Tuple[str, str]]
"""The old and new path of each file that a job wrote, and that was renamed for a fetched one."""


def clone(agent_dir: str, url: str, ref: str | None, token: str | None) -> dict[str, str]:
    """Clone a repository into the head's file store, from where its files become a version like any other."""
    path = f"{AgentDirectory(agent_dir).file_store}/clone"
    with programs.locked(AgentDirectory(agent_dir).lock_for(agent_dir)):
        return {"clone": path, "commit": check_out(url, ref, path, token, _enter_node(agent_dir), agent_dir)}


def fetch(agent_dir: str, url: str, path: str, name: str) -> Conflicts:
    """Download `url`, unless `path` already has `name`, which is the URL without its secrets."""
    os.environ.update(_enter_node(agent_dir))  # urllib reads its proxy from there.
    marker, conflicts = f"{agent_dir}/{programs.name_for_path(path)}.download", []
    with programs.locked(AgentDirectory(agent_dir).lock_for(agent_dir)):
        if read_text(marker) != name or not os.path.exists(path):
            marker_status, found = lstat_or_none(marker), lstat_or_none(path)
            if (
                marker_status and found and found.st_ctime_ns > marker_status.st_mtime_ns
            ):  # A job has changed the last download.
                conflicts.append((path, path + free_suffix(path)))
            download(url, path, backup=conflicts[0][1] if conflicts else None)
            if os.path.isdir(kept := AgentDirectory(agent_dir).download_backups):
                downloads.keep(path, [""], f"{kept}/{programs.name_for_path(path)}")
            write_durably(marker, name.encode())
    return conflicts


def check_bucket(
    scratch: str, url: str, store: str, variables: Mapping[str, str], inherited: str, offered_platform: str | None
) -> bool:
    """Check a bucket from a pool's host that has no node yet. False asks the client to put its rclone in `scratch`."""
    login_env = login.environment()
    os.environ.update(login.filter_inherited(login_env, inherited))
    program = binaries.find(RCLONE, scratch, login_env.get("PATH"))
    if not program and offered_platform == binaries.platform_name():
        return False
    auth_environments = _auth_environments(store, variables, os.environ, scratch, has_role=False)
    rclone.Remote(program or binaries.install(RCLONE, scratch), url, auth_environments)
    return True


def provide_buckets(agent_dir: str, buckets: Sequence[Json], program: str | None, has_role: bool) -> Conflicts:
    """Copy or mount each bucket, and unmount any other. With no `program`, rclone is found or installed."""
    directory, env = AgentDirectory(agent_dir), _enter_node(agent_dir)
    os.environ.update(env)
    conflicts: Conflicts = []
    with programs.locked(directory.lock_for(agent_dir)):
        wanted = {programs.name_for_path(json.dumps(bucket, sort_keys=True)): bucket for bucket in buckets}
        locations = {(each["url"], each["path"]): name for name, each in wanted.items() if each["mode"] != "COPY"}
        for mount in Mount.all_of(directory):
            if mount.name not in wanted:
                successor = locations.get((mount.spec["url"], mount.spec["path"]))
                mount.remove(Mount(directory, successor) if successor else None)
        bucket_replay.forget_all(directory)
        for name, bucket in wanted.items():
            program = (
                program or binaries.find(RCLONE, agent_dir, env.get("PATH")) or binaries.install(RCLONE, agent_dir)
            )
            auth_environments = _auth_environments(
                bucket["store"], bucket["variables"], env, agent_dir, has_role=has_role
            )
            remote = rclone.Remote(program, bucket["url"], auth_environments)
            if bucket["mode"] == "COPY":
                conflicts += _copy(directory, remote, bucket["path"])
            else:
                _mount(directory, Mount(directory, name), remote, bucket)
    return conflicts


def _auth_environments(
    store: str, sent: Mapping[str, str], env: Mapping[str, str], scratch: str, *, has_role: bool
) -> list[dict[str, str]]:
    """The environments for rclone to try. The node's own credentials are used unless others were sent."""
    variables = stores.merge_variables(stores.own_variables(store, env), sent)
    return stores.auth_environments(store, variables, env, scratch, has_role=has_role)


def _copy(directory: AgentDirectory, remote: rclone.Remote, path: str) -> Conflicts:
    if remote.is_empty and "/" in remote.path:
        raise AgentError("bucket-missing", f"there is nothing at {remote.url}", "check the path in the bucket")
    os.makedirs(os.path.dirname(path) if "/" in remote.path else path, exist_ok=True)
    conflicts = bucket_copy.copy(remote, path, f"{directory.path}/{programs.name_for_path(path)}.copies")
    bucket_replay.remember(
        directory, path, remote.url, [remote.program, *bucket_copy.arguments(remote, path)], remote.env
    )
    return conflicts


def _mount(directory: AgentDirectory, mount: Mount, remote: rclone.Remote, bucket: Json) -> None:
    if directory.read_wrapper_config().get("container") and not can_allow_other():
        hint = "add `user_allow_other` to /etc/fuse.conf there, or write `mode: COPY`"
        raise AgentError("no-fuse", f"{remote.url} cannot be mounted for a container", hint)
    is_new = not mount.spec
    mount.define(remote, bucket["path"], bucket["flags"])
    try:
        mount.ensure()
    except AgentError:
        if is_new:
            mount.remove()  # Else it would fail every later job too.
        raise


def _enter_node(agent_dir: str) -> dict[str, str]:
    """Mark this process as the node's, and return its login environment.

    A transfer continues if its client is killed, and the next one waits for it. The mark lets `down` end it.
    """
    processes.Marks(agent_dir).apply(processes.DAEMON)
    os.umask(0o022)
    return programs.login_environment(AgentDirectory(agent_dir))
