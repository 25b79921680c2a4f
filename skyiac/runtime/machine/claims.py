"""The resources that each cluster has claimed on a shared host. Every user of the host sees the same claims.

A claim is a file that all may read and only its owner may remove. It is directly in /var/tmp, since a directory that
one user created could not be removed by the last user to leave.
"""

from __future__ import annotations

import glob
import json
import os
import pwd
import time
from contextlib import suppress
from typing import Any, Mapping

from skyiac.runtime import processes
from skyiac.runtime.directory import read_text, remove, write_durably
from skyiac.runtime.programs import locked
from skyiac.runtime.wire import AgentError

DIRECTORY = "/var/tmp"
_PREFIX = "skyiac-claim-"
_YEARS_30 = 30 * 365 * 86400


def all_claims() -> dict[str, dict[str, Any]]:
    """All claims, by key. Each has `cluster`, `user`, `devices` (their ids), `cpus` and `memory_gib`."""
    found = {}
    for path in sorted(glob.glob(f"{DIRECTORY}/{_PREFIX}*.json")):
        with suppress(ValueError, KeyError, TypeError):
            claim = json.loads(read_text(path) or "")
            fields = {"cluster": str, "user": str, "devices": list, "cpus": float, "memory_gib": float}
            if not _is_abandoned(path, claim):
                found[_key_of(path)] = {name: kind(claim[name]) for name, kind in fields.items()}
    return found


def is_local(key: str) -> bool:
    """Whether a claim is that of an `infra: local` node, and not of a pool's."""
    with suppress(ValueError, TypeError):
        return "directory" in json.loads(read_text(path_of(key)) or "")
    return False


def _is_abandoned(path: str, claim: Mapping[str, Any]) -> bool:
    """Whether the claim's local node was deleted by hand, and its jobs have ended. Only its owner can tell."""
    with suppress(OSError):
        if "directory" in claim and os.stat(path).st_uid == os.getuid() and not os.path.exists(claim["directory"]):
            return not processes.Marks(f"{claim['directory']}/agent").find(daemons=False)
    return False


def claim(
    key: str, cluster: str, hardware: Mapping[str, Any], share: Mapping[str, Any], *, is_busy: bool,
    directory: str | None = None,
) -> list[list[str]]:  # fmt: skip
    """Claim `share` (`accelerator`, `count`, `cpus`, `memory_gib`), replacing what `key` holds. Returns the devices.

    The claim of a local node lasts only as long as its `directory`.
    """
    with locked(DIRECTORY):
        others = all_claims()
        _remove_abandoned(others)
        held = others.pop(key, {"devices": []})["devices"]
        taken = {device for other in others.values() for device in other["devices"]}
        kind = (share["accelerator"] or "").lower()
        free = [device for device in hardware["devices"] if device[0].lower() == kind and device[1] not in taken]
        devices = sorted(free, key=lambda device: device[1] not in held)[: share["count"]]
        is_short = len(devices) < share["count"] or any(
            share[name] and share[name] + sum(other[name] for other in others.values()) > hardware[name]
            for name in ("cpus", "memory_gib")
        )
        if is_short:
            holders = ", ".join(f"cluster {other['cluster']} of {other['user']}" for other in others.values())
            message = f"what the task needs is no longer free (held by {holders or 'jobs without a claim'})"
            hint = (
                "end one of those, or ask for less" if directory else "run the command again, to look for another host"
            )
            raise AgentError("does-not-fit", message, hint)
        refuse_if_busy(is_busy and not set(held) <= {name for _, name in devices})
        mine = {"version": 1, "cluster": cluster, "user": user_name(), "devices": [name for _, name in devices]}
        mine.update({"directory": directory} if directory else {})
        path = path_of(key)
        write_durably(path, json.dumps({**mine, "cpus": share["cpus"], "memory_gib": share["memory_gib"]}).encode())
        os.chmod(path, 0o644)
        os.utime(path, (time.time() + _YEARS_30,) * 2)  # Cleaners of /var/tmp go by age.
    return [device for device in hardware["devices"] if device in devices]


def refuse_if_busy(is_busy: bool) -> None:
    if is_busy:
        message = "the cluster cannot give up GPUs while its jobs may be using them"
        raise AgentError("gpus-in-use", message, "wait for the jobs or cancel them, and try again")


def _remove_abandoned(live: Mapping[str, Any]) -> None:
    """Delete abandoned claims, so that none counts again beside its successor if its directory is restored."""
    for path in glob.glob(f"{DIRECTORY}/{_PREFIX}*.json"):
        if (key := _key_of(path)) not in live and is_local(key):
            with suppress(PermissionError):
                remove(path)


def _key_of(path: str) -> str:
    return os.path.basename(path)[len(_PREFIX) : -len(".json")]


def release(key: str) -> None:
    remove(path_of(key))


def user_name() -> str:
    with suppress(KeyError):
        return pwd.getpwuid(os.getuid()).pw_name
    return str(os.getuid())


def path_of(key: str) -> str:
    return f"{DIRECTORY}/{_PREFIX}{key}.json"
