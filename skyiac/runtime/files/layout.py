"""Where the parts of a version go on this node, and which wins where they overlap."""

from __future__ import annotations

import os
import stat
from typing import Sequence

from skyiac.runtime.directory import BACKING_DIRECTORY, Settings
from skyiac.runtime.files import trees
from skyiac.runtime.files.trees import Listing, Read
from skyiac.runtime.files.versions import WORKDIR, Part, is_within

_DIRECTORY = (stat.S_IFDIR | 0o755, "")


def location_of(part: Part, settings: Settings) -> str:
    """The part's real path. For an absolute path that only jobs see, this is the source of its mount or link."""
    path: str = part["path"]
    if path.startswith("~"):
        return settings.home + path[1:]
    point = path
    while point != "/":
        if point in settings.binds:
            return str(settings.binds[point]["source"]) + path[len(point) :]
        if os.path.islink(point) and os.readlink(point).endswith(BACKING_DIRECTORY + point):
            return os.readlink(point) + path[len(point) :]
        point = os.path.dirname(point)
    return path


def is_removed(part: Part, settings: Settings) -> bool:
    """Whether the bind mount behind the part's path is gone, so that the path would now be the machine's own."""
    return bool(part.get("is_bound")) and not any(is_within(part["path"], point) for point in settings.binds)


def lay_out(root: str, parts: Sequence[Part], settings: Settings, read: Read) -> dict[str, Listing]:
    """The listings of one root of a version, by their real paths. An inner part overrides the one around it.

    There is only one, unless the path to an inner part leads through a link or a mount, as to a volume.
    """
    listings: dict[str, Listing] = {location_of({"path": root}, settings): {"": _DIRECTORY}} if root == WORKDIR else {}
    for part in parts:
        if is_removed(part, settings):
            continue
        location = location_of(part, settings)
        outer = max((each for each in listings if is_within(location, each)), key=len, default=None)
        below = location[len(outer) + 1 :] if outer else ""
        if part["entry"] is None:
            if outer and not stat.S_ISDIR(listings[outer].get(below, _DIRECTORY)[0]):
                del listings[outer][below]
            continue
        listing = trees.flatten(part["entry"], read)
        if outer is None or not below or _crosses_a_mount(outer, below, listings[outer], listing):
            listings[location] = listing
        else:
            _overlay(listings[outer], below, listing)
    return listings


def _crosses_a_mount(outer: str, below: str, around: Listing, listing: Listing) -> bool:
    path = below if stat.S_ISDIR(listing[""][0]) else os.path.dirname(below)
    while path:
        is_sent_link = stat.S_ISLNK(around.get(path, _DIRECTORY)[0])
        if os.path.ismount(f"{outer}/{path}") or (os.path.islink(f"{outer}/{path}") and not is_sent_link):
            return True
        path = os.path.dirname(path)
    return False


def _overlay(around: Listing, below: str, listing: Listing) -> None:
    parent = below
    while parent := os.path.dirname(parent):
        if not stat.S_ISDIR(around.get(parent, (0, ""))[0]):
            around[parent] = _DIRECTORY
    for path, entry in listing.items():
        path = f"{below}/{path}" if path else below
        if not stat.S_ISDIR(entry[0]) and stat.S_ISDIR(around.get(path, entry)[0]):
            for covered in [each for each in around if each.startswith(f"{path}/")]:
                del around[covered]
        around[path] = entry
