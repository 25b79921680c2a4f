"""A version of a task's files: what goes to each path on a node. The head keeps a small file for each."""

from __future__ import annotations

import json
import os
from _blake2 import blake2b  # The same as hashlib's, without the 4 MB of OpenSSL that hashlib loads.
from typing import Any, Dict

from skyiac.runtime.directory import AgentDirectory, write_durably
from skyiac.runtime.wire import AgentError

WORKDIR = "~/sky_workdir"
LOST_VERSION = {
    "code": "unknown-version",
    "message": "the head no longer has that version of the files",
    "hint": "send them again, with `exec FILE` or `up --rerun`",
}
_FORMAT = 1

Part = Dict[str, Any]
"""The workdir, its git metadata, or one file mount.

`path` is absolute, or starts with `~`. `entry` is the root of its tree; None reserves the path for a download, so that
no outer part writes a file there. Optional keys are the `digest` that a plan shows, a git `commit`, `is_bound` if the
path exists only through a bind mount, and `may_sudo` if sudo may be used to create it.
"""


class Version:
    def __init__(self, parts: list[Part]) -> None:
        self.parts = sorted(parts, key=lambda part: part["path"])
        self.id = _digest(self.parts)
        self.roots: dict[str, list[Part]] = {}
        """The parts, grouped by their outermost path. All parts inside the workdir have the workdir as their root."""
        for part in self.parts:
            outer = (root for root in (WORKDIR, *self.roots) if is_within(part["path"], root))
            self.roots.setdefault(next(outer, part["path"]), []).append(part)
        self.keys = {root: _digest([(part["path"], part["entry"]) for part in own]) for root, own in self.roots.items()}
        """A digest of each root, which is equal in two versions if they have the same files there."""
        digests = {part["path"]: part["digest"] for part in self.parts if "digest" in part}
        self.code: str = digests[WORKDIR] if list(digests) == [WORKDIR] else f"blake2b:{_digest(digests or self.keys)}"
        """A digest of the content alone. With only a workdir, it is the digest in the plan."""
        self.commit: str | None = next((part["commit"] for part in self.parts if "commit" in part), None)

    def save(self, directory: AgentDirectory) -> None:
        if not os.path.exists(path := f"{directory.versions}/{self.id}"):
            os.makedirs(directory.versions, exist_ok=True)
            write_durably(path, json.dumps({"format": _FORMAT, "parts": self.parts}).encode())

    @classmethod
    def load(cls, directory: AgentDirectory, version_id: str) -> Version:
        try:
            with open(f"{directory.versions}/{os.path.basename(version_id)}", "rb") as file:
                return cls(json.load(file)["parts"])
        except (OSError, ValueError):
            raise AgentError(**LOST_VERSION) from None


def stored_ids(directory: AgentDirectory) -> set[str]:
    return set(os.listdir(directory.versions)) if os.path.isdir(directory.versions) else set()


def is_within(path: str, directory: str) -> bool:
    return f"{path}/".startswith(f"{directory}/")


def _digest(value: object) -> str:
    return blake2b(json.dumps(value, sort_keys=True).encode(), digest_size=16).hexdigest()
