"""Makes a cluster's directories, and fetches its image. The client calls `provide` through `admin`."""

from __future__ import annotations

import glob
import os
import shlex
import shutil
import sys
from typing import Any, Mapping, Sequence

from skyiac.runtime import guest, programs
from skyiac.runtime.directory import read_if_present, remove, write_durably, write_script
from skyiac.runtime.machine import login
from skyiac.runtime.slurm import allocation, site
from skyiac.runtime.slurm.cluster import Cluster, write_json
from skyiac.runtime.slurm.commands import Slurm
from skyiac.runtime.wire import AgentError, Message

Json = Mapping[str, Any]

_FOR_MODULES = ("MODULEPATH", "MODULESHOME")
_SRUN = """#!/bin/sh
# When the allocation ends, Slurm signals this step by itself. The job must not take that for the step's own result,
# so it waits for the agent to stop it.
exec 3<&0
{srun} "$@" <&3 3<&- &
trap 'kill $!' TERM HUP
trap '' INT
while wait $!; status=$?; kill -0 $! 2>/dev/null; do :; done
trap - TERM HUP
case $(SLURM_TIME_FORMAT=%s squeue --noheader --job="$SLURM_JOB_ID" --Format=State:,PreemptTime: 2>/dev/null) in
  '' | RUNNING | RUNNING[!1-9]*) ;;
  *) sleep 60 ;;
esac
exit $status
"""


def provide(
    where: Json, path: str, asked: Json, links: Sequence[guest.Link], stale: Sequence[guest.Link],
    volumes: Mapping[str, str], host_mounts: Sequence[Json], inherited: str, certificate: str,
) -> Message:  # fmt: skip
    """Create or update all but the allocation. One that no longer fits is cancelled."""
    cluster, env = Cluster(path), login.environment()
    site.require(where, env)
    ranks = range(asked["num_nodes"])
    sources = _host_sources(host_mounts, env)
    site.make_private(where["root"], cluster.tickets)
    os.makedirs(cluster.starts, exist_ok=True)
    container = asked["container"] and _container(cluster, asked["container"], env, [*volumes.values(), *sources])
    request = {
        **asked,
        "path": path,
        "slurm_name": where["slurm_name"],
        "container": container,
        "tmpdir": site.expand(asked["tmpdir"], env),
        "slurm_env": Slurm(env).env,
    }
    before = cluster.request
    is_same = all(before.get(key) == request[key] for key in ("script", "container", "accelerator", "tmpdir"))
    if not (is_same and all(incarnation_of(cluster, rank) for rank in ranks)):
        allocation.cancel(cluster, Slurm(env))
    if not os.path.exists(cluster.certificate):
        write_durably(cluster.certificate, certificate.encode())
    mounts = [{**mount, "source": source} for mount, source in zip(host_mounts, sources)]
    nodes = []
    for rank in ranks:
        if not incarnation_of(cluster, rank):
            _make_node(cluster, rank, env, with_python=not container)
        binds = guest.make_links(cluster.node(rank), links, stale, volumes)
        nodes.append(
            {
                "directory": cluster.node(rank),
                "incarnation": incarnation_of(cluster, rank),
                "binds": _binds(cluster.node(rank), binds, mounts),
                "env": _job_environment(cluster.node(rank), env, inherited, is_in_container=bool(container)),
            }
        )
    write_json(cluster.request_file, {**cluster.request, **request})
    has_pip = container or glob.glob(f"{glob.escape(_pip_directory(cluster))}/pip-*.dist-info")
    return {"nodes": nodes, "version": sys.version_info[:2], "lacks_pip": None if has_pip else _pip_directory(cluster)}


def install_own_pip(path: str) -> None:
    """For a Python that is too old for the pip that the client would send."""
    cluster = Cluster(path)
    for rank in range(cluster.request["num_nodes"]):
        if not glob.glob(f"{glob.escape(guest.site_packages(cluster.node(rank)))}/pip-*.dist-info"):
            programs.run([f"{cluster.node(rank)}/venv/bin/python", "-m", "ensurepip"])


def exist(path: str) -> bool:
    return bool(Cluster(path).request)


def inspect(where: Json, path: str, volumes: Mapping[str, str]) -> Message | None:
    """None if the head's files are gone."""
    cluster = Cluster(path)
    if not (cluster.request and incarnation_of(cluster, 0)):
        site.require(where)
        return None
    lost = [f"node {rank}" for rank in range(cluster.request["num_nodes"]) if not incarnation_of(cluster, rank)]
    lost += [f"volume {name}" for name, directory in volumes.items() if not os.path.isdir(directory)]
    return {"lost": lost, **allocation.describe(cluster)}


def incarnation_of(cluster: Cluster, rank: int) -> str | None:
    return read_if_present(f"{cluster.node(rank)}/incarnation")


def _make_node(cluster: Cluster, rank: int, env: Mapping[str, str], *, with_python: bool) -> None:
    directory = cluster.node(rank)
    os.makedirs(f"{directory}/home/sky_workdir", exist_ok=True)
    if with_python:
        modules = f"{env.get('MODULESHOME')}/init/bash"
        guest.make_environment(directory, env, f". {shlex.quote(modules)}\n" if os.path.exists(modules) else "")
        if srun := shutil.which("srun", path=env.get("PATH")):
            write_script(f"{directory}/venv/bin/srun", _SRUN.format(srun=shlex.quote(srun)))
        os.makedirs(_pip_directory(cluster), exist_ok=True)  # One for all nodes: files are costly here.
        write_durably(f"{guest.site_packages(directory)}/skyiac-pip.pth", os.fsencode(_pip_directory(cluster)))
    write_durably(f"{directory}/incarnation", os.urandom(16).hex().encode())


def _pip_directory(cluster: Cluster) -> str:
    return f"{cluster.path}/pip"


def _job_environment(directory: str, env: Mapping[str, str], inherited: str, *, is_in_container: bool) -> Json:
    kept = login.filter_inherited(env, inherited)
    if is_in_container:  # The machine's paths mean nothing there.
        return {name: value for name, value in kept.items() if not value.startswith("/")}
    kept.update({name: env[name] for name in _FOR_MODULES if name in env})
    return {**kept, "PATH": f"{directory}/venv/bin:{env.get('PATH', os.defpath)}", "VIRTUAL_ENV": f"{directory}/venv"}


def _host_sources(mounts: Sequence[Json], env: Mapping[str, str]) -> list[str]:
    sources = [site.expand(mount["host_path"], env) for mount in mounts]
    if missing := next((source for source in sources if not os.path.exists(source)), None):
        raise AgentError(
            "invalid-path", f"there is no {missing} to mount", "`host_path` must be on a shared filesystem"
        )
    return sources


def _binds(directory: str, own: Mapping[str, str], host_mounts: Sequence[Json]) -> dict[str, Json]:
    """A node's bind mounts. A host's path that needs none is a symlink, or is where it is wanted already."""
    binds: dict[str, Json] = {path: {"source": source, "read_only": False} for path, source in own.items()}
    record = f"{directory}/host-links"
    for location in (read_if_present(record) or "").split("\0"):
        if os.path.islink(location):
            os.unlink(location)
    linked = []
    for mount in host_mounts:
        location = mount["path"].replace("~", f"{directory}/home", 1) if mount["path"][0] == "~" else mount["path"]
        if mount["is_bound"]:
            binds[location] = {"source": mount["source"], "read_only": mount["read_only"]}
        elif mount["path"][0] == "~":
            linked.append((mount["source"], location))
    write_durably(record, os.fsencode("\0".join(location for _, location in linked)))
    for source, location in linked:
        os.makedirs(os.path.dirname(location), exist_ok=True)
        os.symlink(source, location)
    return binds


def _container(cluster: Cluster, asked: Json, env: Mapping[str, str], paths: Sequence[str]) -> Json:
    """The spec for `skyiac.runtime.containers`. Apptainer pulls here, since compute nodes may have no internet."""
    program = site.find_apptainer(env) if asked["runtime"] == "apptainer" else None
    file = os.path.join(cluster.path, asked["file"])
    if program and not os.path.exists(file) and asked["file"] != asked["image"]:
        scratch = f"{file}.{os.urandom(4).hex()}.partial"
        done = programs.run([program, "-q", "pull", "--disable-cache", scratch, f"docker://{asked['image']}"], env)
        if done.returncode:
            remove(scratch)
            raise AgentError("bad-image", f"{asked['image']} cannot be pulled: {programs.last_line(done.stderr)}")
        os.replace(scratch, file)
    elif asked["file"] == asked["image"] and not os.path.exists(file):
        raise AgentError("bad-image", f"there is no image {file}", "name a file on a shared filesystem")
    places = sorted({cluster.path, *paths})
    return {**asked, "file": file, "program": program, "path": env.get("PATH", os.defpath), "paths": places}
