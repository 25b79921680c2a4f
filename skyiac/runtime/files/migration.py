"""Migrates the files of a cluster that predates file versions, and whose jobs may still be waiting or running.

Such a node has a manifest for each mount, even one inside the workdir, and none for a git workdir.
"""

from __future__ import annotations

import os
import shutil
from contextlib import closing
from typing import Sequence

from skyiac.runtime.directory import AgentDirectory, remove
from skyiac.runtime.files import layout, trees
from skyiac.runtime.files.mirror import FORMAT, Mirror, manifest_key
from skyiac.runtime.files.versions import WORKDIR, Part
from skyiac.runtime.programs import run


def migrate(directory: AgentDirectory, mirror: Mirror, locations: Sequence[str]) -> None:
    """Upgrade a mirror's manifest, unless it is current. `locations` are the real paths of a version's parts."""
    if mirror.format == FORMAT:
        return
    if not mirror.records and os.path.exists(f"{mirror.root}/.git/FETCH_HEAD") and mirror.root.endswith(WORKDIR[1:]):
        _record_checkout(mirror)
    for location in locations:
        below = location[len(mirror.root) + 1 :]
        is_inside = location.startswith(f"{mirror.root}/") and mirror.is_inside(below) and not os.path.islink(location)
        if is_inside and not os.path.ismount(location) and os.path.exists(_manifest(directory, location)):
            with closing(Mirror(location, directory.manifests)) as inner:
                mirror.records.update({f"{below}/{path}".rstrip("/"): row for path, row in inner.records.items()})
            remove(_manifest(directory, location))
            _drop_copy(directory, location)
    _drop_copy(directory, mirror.root)
    mirror.format = FORMAT
    mirror.commit(None)


def files_in_place(directory: AgentDirectory, parts: Sequence[Part]) -> list[tuple[Part, str, list[str]]]:
    """The workdir and each of `parts` that an earlier release wrote here, with its real path and the paths sent."""
    settings, found = directory.read_settings(), []
    outside = [part for part in parts if part["entry"] and not f"{part['path']}/".startswith(f"{WORKDIR}/")]
    locations = [layout.location_of(part, settings) for part in parts]
    for part in [{"path": WORKDIR}, *outside]:
        with closing(Mirror(layout.location_of(part, settings), directory.manifests)) as mirror:
            migrate(directory, mirror, locations)
        if mirror.records:
            kept = {name: value for name, value in part.items() if name in ("path", "is_bound", "may_sudo")}
            found.append((kept, mirror.root, sorted({"", *mirror.records})))
    return found


def _record_checkout(mirror: Mirror) -> None:
    """Record as uploads the files that git checked out, and that no job has changed."""

    def names(*arguments: str) -> set[str]:
        return set(run(["git", "-C", mirror.root, *arguments, "-z"]).stdout.split("\0")) - {""}

    paths = names("ls-files") - names("diff", "--name-only", "HEAD")
    paths.update(f".git/{path}".rstrip("/") for path in trees.walk(f"{mirror.root}/.git"))
    for path in list(paths):
        while path := os.path.dirname(path):
            paths.add(path)
    for path, entry in trees.describe(mirror.root, {"", *paths}).items():
        mirror.record(path, entry, os.lstat(mirror.locate(path)))


def _drop_copy(directory: AgentDirectory, location: str) -> None:
    """Delete a pod's backup of `location`, which its next restart would restore over later versions."""
    shutil.rmtree(f"{directory.download_backups}/{manifest_key(location)}", ignore_errors=True)


def _manifest(directory: AgentDirectory, location: str) -> str:
    return f"{directory.manifests}/{manifest_key(location)}.json"
