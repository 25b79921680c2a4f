"""Checks, creates, fills and deletes buckets from this machine."""

import os
import posixpath
import stat
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from skyiac.client import binaries
from skyiac.client.refusals import refusals_as_errors
from skyiac.filetree.snapshot import Snapshot
from skyiac.runtime.binaries import RCLONE
from skyiac.runtime.sources import rclone, stores

_OWNER_FILE = ".skyiac-owner"
# rclone spells a control character as its Unicode picture, and skips a listed name that it does not find.
_PICTURES = {code: chr(0x2400 + code) for code in range(1, 0x20)} | {0x7F: "\u2421"}
_AS_RCLONE_LISTS = _PICTURES | {ord(sign): f"\u201b{sign}" for sign in (*_PICTURES.values(), "\u201b")}


def variables_for(store: str, task_variables: Mapping[str, str], *, with_own_keys: bool) -> dict[str, str]:
    """The store's variables: the task's, over the user's own.

    The user's endpoint and region apply even without `with_own_keys`.
    """
    own = stores.own_variables(store, os.environ)
    return stores.merge_variables(
        own if with_own_keys else stores.without_keys(own), stores.variables_of(store, task_variables)
    )


class Bucket:
    def __init__(self, url: str, store: str, variables: Mapping[str, str]) -> None:
        """The only credentials used are `variables` and this user's credential files, as on a node."""
        self.url = url
        self.store = store
        self.variables = variables
        self._program = binaries.find(RCLONE)

    def check(self, *, anonymously: bool = False) -> None:
        with self._auth_environments() as candidates:
            rclone.Remote(self._program, self.url, candidates[-1:] if anonymously else candidates)

    def create(self, owner: str | None) -> None:
        """Create the bucket. An `owner` is recorded in it, and may delete it later."""
        with self._auth_environments() as candidates:
            path = rclone.path_of(self.url)
            rclone.call(self._program, candidates[0], self.url, "mkdir", path)
            if owner:
                rclone.call(self._program, candidates[0], self.url, "rcat", f"{path}/{_OWNER_FILE}", stdin=owner)

    def upload(self, snapshot: Snapshot, below: str) -> None:
        """Add and replace objects, and remove none. Symlinks are skipped, since an object cannot be one."""
        with self._opened() as remote:
            target = posixpath.join(remote.path, below)
            if stat.S_ISREG(snapshot.listing[""][0]):
                remote.run("copyto", "--s3-no-check-bucket", snapshot.root, target)
                return
            names = "".join(
                f"{path.translate(_AS_RCLONE_LISTS)}\n"
                for path, (mode, _) in snapshot.listing.items()
                if stat.S_ISREG(mode)
            )
            flags = ["--s3-no-check-bucket", "--transfers=16", "--files-from-raw=-"]
            remote.run("copy", *flags, snapshot.root, target, stdin=names)

    def is_owned_by(self, owner: str) -> bool:
        with self._opened() as remote:
            listing = remote.run("lsf", "--files-from-raw=-", remote.path, stdin=_OWNER_FILE)
            return bool(listing) and remote.run("cat", f"{remote.path}/{_OWNER_FILE}") == owner

    def delete(self) -> None:
        with self._opened() as remote:
            remote.run("delete", f"--exclude=/{_OWNER_FILE}", remote.path)  # The owner file goes last.
            remote.run("purge", remote.path)

    @contextmanager
    def _opened(self) -> Iterator[rclone.Remote]:
        with self._auth_environments() as candidates:
            yield rclone.Remote(self._program, self.url, candidates)

    @contextmanager
    def _auth_environments(self) -> Iterator[list[dict[str, str]]]:
        env = {name: value for name, value in os.environ.items() if not name.startswith("PULUMI_")}
        env = {name: value for name, value in env.items() if name not in stores.variables_of("s3", env)}
        variables = stores.merge_variables(
            stores.own_variables(self.store, {"HOME": env.get("HOME", "/")}), self.variables
        )
        with refusals_as_errors(), tempfile.TemporaryDirectory() as scratch:
            yield stores.auth_environments(self.store, variables, env, scratch, has_role=False)
