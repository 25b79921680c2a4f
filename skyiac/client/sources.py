"""Makes each node fetch or mount a task's remote sources. The other end is `skyiac.runtime.sources`."""

import re
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from typing import Any
from urllib.parse import quote

from skyiac.client import binaries, buckets
from skyiac.client.install import call
from skyiac.client.paths import path_on_node
from skyiac.errors import SkyiacError
from skyiac.remote.node import Node
from skyiac.runtime.binaries import RCLONE

_MAX_PARALLEL = 32
_MAX_LISTED = 5
_PLACEHOLDER = re.compile(r"\$\{(\w+)\}")
_LOGIN = re.compile(r"\w+://[^/]*@")


class Fetcher:
    """Fetches a plan's `sources`, given as JSON. Secrets reach a node on stdin, and appear in no message."""

    def __init__(self, sources: Mapping[str, Any], secrets: Mapping[str, str]) -> None:
        self._sources = sources
        self._variables = {**sources["envs"], **secrets}
        self._secrets = secrets
        self.notes: list[str] = []
        """Messages about files that jobs wrote, and that were renamed to avoid overwriting them."""

    def provide(self, nodes: Sequence[Node], mounts: Sequence[Mapping[str, str]]) -> None:
        """Provide all buckets and downloads. `mounts` has each node's mounts, by rank."""
        if self._sources["buckets"]:
            self.provide_buckets(nodes, mounts)
        self.download(nodes, mounts)

    def clone(self, head: Node) -> dict[str, str] | None:
        """Clone the git workdir on the head, and return its path (`clone`) and `commit`. None if the task has none."""
        if not (git := self._sources["git"]):
            return None
        arguments = {
            "url": self._substitute_secrets(git["url"]),
            "ref": git["ref"],
            "token": self._variables.get("GIT_TOKEN"),
        }
        return dict(self._on_each([head], (), lambda node, _: _ask(node, "clone", **arguments))[0])

    def download(self, nodes: Sequence[Node], mounts: Sequence[Mapping[str, str]]) -> None:
        def fetch_all(node: Node, own: Mapping[str, str]) -> None:
            for item in self._sources["downloads"]:
                path = path_on_node(node, item["path"], own)
                conflicts = _ask(node, "fetch", url=self._substitute_secrets(item["url"]), path=path, name=item["url"])
                self._record_conflicts(conflicts, {path: item["path"]})

        self._on_each(nodes, mounts, fetch_all)

    def provide_buckets(self, nodes: Sequence[Node], mounts: Sequence[Mapping[str, str]]) -> None:
        """Copy or mount the task's buckets, and unmount those that it no longer has."""

        def provide(node: Node, own: Mapping[str, str]) -> None:
            wanted = [self._on_node(bucket, node, own) for bucket in self._sources["buckets"]]
            program = binaries.offer(RCLONE, node) if wanted else None
            conflicts = _ask(
                node, "provide_buckets", buckets=wanted, program=program, has_role=self._sources["has_role"]
            )
            locations = zip(wanted, self._sources["buckets"], strict=True)
            self._record_conflicts(conflicts, {there["path"]: bucket["path"] for there, bucket in locations})

        self._on_each(nodes, mounts, provide)

    def _record_conflicts(self, conflicts: Sequence[Sequence[str]], mounts: Mapping[str, str]) -> None:
        """Add a note for each renamed file. `mounts` maps each real path to the path that the task wrote."""

        def shown(location: str) -> str:
            real = max((each for each in mounts if location.startswith(each)), key=len)
            return mounts[real].rstrip("/") + location.removeprefix(real)

        for old, new in conflicts[:_MAX_LISTED]:
            self.notes.append(f"{shown(old)} was written by a job, and is kept as {shown(new)}")
        if rest := conflicts[_MAX_LISTED:]:
            self.notes.append(f"{len(rest)} more files were written by jobs, and are kept as NAME.conflict-N")

    def _on_node(self, bucket: Mapping[str, Any], node: Node, mounts: Mapping[str, str]) -> dict[str, Any]:
        variables = buckets.variables_for(bucket["store"], self._variables, with_own_keys=bucket["identity"] == "user")
        kept = {name: bucket[name] for name in ("url", "store", "mode", "flags")}
        return {**kept, "path": path_on_node(node, bucket["path"], mounts), "variables": variables}

    def _substitute_secrets(self, url: str) -> str:
        login_end = login.end() if (login := _LOGIN.match(url)) else 0

        def value(name: re.Match[str]) -> str:
            secret = self._secrets.get(name[1])
            return name[0] if secret is None else quote(secret, safe="") if name.start() < login_end else secret

        return _PLACEHOLDER.sub(value, url)

    def _on_each(
        self, nodes: Sequence[Node], mounts: Sequence[Mapping[str, str]], step: Callable[[Node, Mapping[str, str]], Any]
    ) -> list[Any]:
        try:
            with ThreadPoolExecutor(_MAX_PARALLEL) as pool:
                return list(pool.map(step, nodes, mounts or repeat({})))
        except SkyiacError as error:
            message = error.message
            for secret in filter(None, self._secrets.values()):
                message = message.replace(secret, "***").replace(quote(secret), "***")
            raise SkyiacError(error.code, message, error.hint) from None


def _ask(node: Node, function: str, **arguments: object) -> Any:
    return call(node, f"sources.main:{function}", agent_dir=node.agent_dir, **arguments)
