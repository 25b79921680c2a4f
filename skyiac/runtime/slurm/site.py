"""What a login node tells of its Slurm cluster, and the volumes on its shared filesystem.

The client calls these through `admin`.
"""

from __future__ import annotations

import glob
import os
import re
import shutil
import string
import sys
from contextlib import suppress
from typing import Any, Mapping, Sequence

from skyiac.runtime import admin, guest, programs
from skyiac.runtime.directory import read_text
from skyiac.runtime.machine import claims, login
from skyiac.runtime.slurm.cluster import CACHE_PREFIX, JOB_PREFIX
from skyiac.runtime.slurm.commands import Slurm
from skyiac.runtime.wire import AgentError

Json = Mapping[str, Any]

_ROOT = ".skyiac-slurm"
_NODE_FIELDS = ("NodeList", "PartitionName", "StateLong", "CPUsState", "Memory", "Gres", "GresUsed", "Features")
_LABELLED = re.compile(r".+-([0-9a-f]{12})")


def survey(tools: Sequence[str], workdir: str | None) -> dict[str, Any]:
    """Slurm's answers as text, and what else the compiler needs. This changes nothing."""
    env = login.environment()
    slurm, path = Slurm(env), env.get("PATH")
    if not shutil.which("sbatch", path=path):
        raise AgentError("no-slurm", "there is no `sbatch` on its PATH", "load Slurm in your profile there")
    has_pyxis = "--container-image" in programs.run(["srun", "--help"], slurm.env).stdout
    return {
        "name": slurm.cluster_name(),
        "user": claims.user_name(),
        "root": f"{expand(workdir or '~', env)}/{_ROOT}",
        "python": sys.executable,
        "partitions": slurm.run("scontrol", "--oneliner", "show", "partition").splitlines(),
        "nodes": slurm.table("sinfo", _NODE_FIELDS, "--Node"),
        "tools": [tool for tool in tools if tool != "sudo" and shutil.which(tool, path=path)],
        "container_runtime": "pyxis" if has_pyxis else "apptainer" if find_apptainer(env) else None,
        "bubblewrap_problem": admin.bubblewrap_problem(),
    }


def find_apptainer(env: Mapping[str, str]) -> str | None:
    return next(filter(None, (shutil.which(name, path=env.get("PATH")) for name in ("apptainer", "singularity"))), None)


def expand(path: str, env: Mapping[str, str]) -> str:
    """A path from the config, which may hold `~` and the login's variables."""
    try:
        path = string.Template(path).substitute({"USER": claims.user_name(), **env})
    except (KeyError, ValueError):
        raise AgentError("invalid-path", f"{path} names a variable that is not set there", "correct it") from None
    return os.path.normpath(os.path.join(programs.login_home(), os.path.expanduser(path)))


def require(site: Json, env: Mapping[str, str] | None = None) -> None:
    """Refuse to take files for gone, or to make any, as another user or on another cluster than the plan's."""
    here = claims.user_name(), Slurm(env or login.environment()).cluster_name()
    if here != (site["user"], site["slurm_name"]):
        message = "this belongs to {user} on the Slurm cluster {slurm_name}, and you are {} on {}".format(*here, **site)
        raise AgentError("other-site", message, f"check `Host {site['name']}` in ~/.slurm/config")


def make_private(root: str, path: str) -> None:
    os.makedirs(root, mode=0o700, exist_ok=True)
    if (status := os.stat(root)).st_uid != os.getuid():
        raise AgentError("unsafe-directory", f"{root} is another user's", "put `$USER` into the cluster's `workdir`")
    if status.st_mode & 0o077:
        os.chmod(root, 0o700)
    os.makedirs(path, exist_ok=True)


def tidy(root: str) -> None:
    """Remove the root once nothing is left in it."""
    for name in ("clusters", "volumes"):
        with suppress(OSError):
            os.rmdir(f"{root}/{name}")
    with suppress(OSError):
        if all(name.startswith(CACHE_PREFIX) for name in os.listdir(root)):
            guest.remove_tree(root)


def provide_volume(site: Json, name: str, label: str, host_path: str | None, borrowed: bool, adopt: bool) -> str:
    require(site, env := login.environment())
    path = expand(host_path, env) if host_path else _volume_directory(site, name)
    if not (borrowed or adopt):
        make_private(site["root"], f"{site['root']}/volumes")
    guest.provide_volume(path, name, label, borrowed=borrowed, adopt=adopt)
    return path


def has_volume(site: Json, path: str) -> bool:
    if not os.path.isdir(path):
        require(site)
    return os.path.isdir(path)


def remove_volume(site: Json, name: str, label: str) -> None:
    require(site)
    guest.remove_volume(_volume_directory(site, name), label)
    tidy(site["root"])


def labelled(root: str) -> list[tuple[str, str, str, list[str]]]:
    """The type, name, label and removal command of each of the user's allocations, clusters and volumes."""
    found = []
    for job in Slurm(login.environment()).jobs():
        if job.name.startswith(JOB_PREFIX) and (named := _LABELLED.fullmatch(job.name)):
            found.append(("allocation", job.name, named[1], ["scancel", job.id]))
    for path in glob.glob(f"{glob.escape(root)}/clusters/*"):
        if named := _LABELLED.fullmatch(os.path.basename(path)):
            found.append(("directory", named[0], named[1], ["rm", "-r", path]))
    for path in glob.glob(f"{glob.escape(root)}/volumes/*"):
        if label := read_text(f"{path}/owner"):
            found.append(("local-dir", os.path.basename(path), label, ["rm", "-r", path]))
    return found


def _volume_directory(site: Json, name: str) -> str:
    return f"{site['root']}/volumes/{name}/data"
