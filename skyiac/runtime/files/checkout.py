"""`check-out AGENT_DIR` syncs this node's files for one request of the head, which comes over a socket on stdin.

The request has a version's `parts`, the `roots` of it to write, the `job` that they are for, if any, and the jobs whose
own directories are still `in_use`. All other job directories are merged into the workdir first.
"""

from __future__ import annotations

import errno
import os
import shutil
import socket
import sqlite3
import time
from contextlib import closing, suppress
from functools import partial
from typing import Iterable, Sequence

from skyiac.runtime import wire
from skyiac.runtime.directory import AgentDirectory
from skyiac.runtime.files import layout, migration
from skyiac.runtime.files.mirror import FORMAT, DamagedContentError, Mirror
from skyiac.runtime.files.store import Batch, Store, read_in_batches
from skyiac.runtime.files.trees import Listing
from skyiac.runtime.files.versions import LOST_VERSION, WORKDIR, Version
from skyiac.runtime.programs import last_line, locked, run
from skyiac.runtime.wire import AgentError, Message

_MAX_LISTED = 5
_FULL = (errno.ENOSPC, errno.EDQUOT)


def main(path: str) -> None:
    directory, agent = AgentDirectory(path), socket.socket(fileno=0)
    os.makedirs(directory.manifests, mode=0o700, exist_ok=True)
    # A dead agent's checkout may still run.
    with suppress(ConnectionError), locked(directory.lock_for(directory.manifests)):
        checkout = Checkout(directory, agent)
        agent.sendall(wire.encode({"op": "ready"}))
        request, _ = wire.receive(agent)
        try:
            checkout.run(request)
        except AgentError as failure:
            checkout.reply["problem"] = failure.reply["error"]
        except (DamagedContentError, sqlite3.DatabaseError):
            checkout.reply["problem"] = Store(directory).mark_damaged().reply["error"]
        except OSError as error:
            cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
            hint = "free some space there, or leave files out with .skyignore" if error.errno in _FULL else None
            checkout.reply["problem"] = {"code": "transfer-failed", "message": cause, "hint": hint}
        agent.sendall(wire.encode(checkout.reply))


class Checkout:
    def __init__(self, directory: AgentDirectory, agent: socket.socket) -> None:
        self.reply: Message = {"op": "checked-out", "placed": [], "notes": [], "merged": {}}
        """The reply. It may also get the job's own `directory`, the `reason` why it cannot have one, or a `problem`."""
        self._directory = directory
        self._settings = directory.read_settings()
        self._request: Message = {}
        self._agent = agent
        self._version = Version([])
        self._opened: dict[str, Mirror] = {}
        """Mirrors that were opened before the request came, since opening one scans all its files."""
        with suppress(OSError):
            workdir = layout.location_of({"path": WORKDIR}, self._settings)
            if (mirror := Mirror(workdir, directory.manifests)).format == FORMAT:  # Else an upload may migrate it.
                self._opened[workdir] = mirror
        is_head = self._settings.rank == 0
        self._read = Store(directory).read if is_head else partial(read_in_batches, self._fetch)

    def run(self, request: Message) -> None:
        self._request, self._version = request, Version(request["parts"] or [])
        self._merge_ended_jobs()
        if self._request["parts"] is None:
            raise AgentError(**LOST_VERSION)
        roots, job = self._request["roots"], self._request["job"]
        if roots and not self._request["is_for_client"]:
            self._await_boot()
        for root in roots:
            if self._place(root):
                self.reply["placed"].append(root)
        if job and WORKDIR in self._version.roots and WORKDIR not in (*self.reply["placed"], *job["has"]):
            self._give_own_directory(job)

    def _await_boot(self) -> None:
        """Wait for the boot script. Until it is done, the disk that the files belong on may not be mounted."""
        if check := self._directory.read_wrapper_config().get("check"):
            self._opened.clear()
            if (done := run(check)).returncode:
                raise AgentError("boot-failed", last_line(done.stdout + done.stderr))

    def _merge_ended_jobs(self) -> None:
        if not os.path.isdir(self._directory.job_directories):
            return
        from skyiac.runtime.files.job_directory import JobDirectory, existing_ids

        for job_id in existing_ids(self._directory) - set(self._request["in_use"]):
            own = JobDirectory(self._directory, self._settings, job_id)
            self._opened.clear()
            try:
                notes = [
                    f"{self._display_path(old)} has two versions; the other one is at {self._display_path(new)}"
                    for old, new in own.remove()
                ]
            except (OSError, AgentError) as error:
                notes = [f"some of the job's outputs are still in {self._display_path(own.path)}: {error}"]
            self.reply["merged"][job_id] = _truncate_notes(notes)

    def _place(self, root: str) -> bool:
        """Write one root of the version. False if that would take a file from a running job."""
        parts, key = self._version.roots[root], self._version.keys[root]
        if self._request["job"] and layout.is_removed(parts[0], self._settings):
            self.reply["notes"].append(f"{root} is missing, since a later `up` has removed that mount")
        if parts[0].get("may_sudo") and root.startswith("/"):
            from skyiac.runtime.machine.main import make_room

            make_room([root])
        for location, listing in layout.lay_out(root, parts, self._settings, self._read).items():
            with closing(self._open(location)) as mirror:
                is_due = mirror.fingerprint != key
                if is_due and root not in self._request["may_displace"] and mirror.would_displace(listing):
                    return False
                try:
                    if is_due:
                        mirror.update(listing, self._read, key)
                        _refresh_git_index(location, listing)
                finally:
                    self._report_conflicts(mirror)
        return True

    def _give_own_directory(self, job: Message) -> None:
        from skyiac.runtime.files import references
        from skyiac.runtime.files.job_directory import JobDirectory

        own = JobDirectory(self._directory, self._settings, job["id"])
        listings = layout.lay_out(WORKDIR, self._version.roots[WORKDIR], self._settings, self._read)
        listing = listings.pop(own.workdir)
        with closing(self._open(own.workdir)) as workdir:
            uploaded = {path.partition("/")[0] for path in (*listing, *workdir.records)}
            reason = (
                references.reason_in_scripts(job["scripts"], uploaded)
                or next(filter(None, (self._reason_in_mount(*each) for each in listings.items())), None)
                or references.reason_on_node(self._directory, self._settings, listing, uploaded, job["scripts"])
            )
            if not reason:
                own.create(listing, self._read, workdir, is_setup=job["is_setup"])
                reason = references.reason_in_directory(
                    own, listing, uploaded, job["scripts"], is_setup=job["is_setup"]
                )
                if reason:
                    own.discard()
        if reason:
            self.reply["reason"] = reason
        else:
            _refresh_git_index(own.path, listing)
            self.reply["directory"] = own.path

    def _reason_in_mount(self, location: str, listing: Listing) -> str | None:
        with closing(self._open(location)) as mirror:
            is_same = {path: mirror.sent(path) for path in mirror.records} == listing
        return None if is_same else f"its mount {self._display_path(location)} lies on a volume"

    def _open(self, location: str) -> Mirror:
        mirror = self._opened.pop(location, None) or Mirror(location, self._directory.manifests)
        parts = [layout.location_of(part, self._settings) for part in self._version.parts]
        migration.migrate(self._directory, mirror, parts)
        return mirror

    def _report_conflicts(self, mirror: Mirror) -> None:
        notes = [
            f"{self._display_path(old)} differed from the one that was sent, and is kept as {self._display_path(new)}"
            for old, new in mirror.conflicts
        ]
        notes += [
            f"{self._display_path(mirror.locate(path))} was not copied, since a different type of file is at that path"
            for path in mirror.blocked
        ]
        self.reply["notes"] += _truncate_notes(notes)
        if mirror.changed and self._request["is_for_client"]:
            first, *rest = sorted(mirror.changed)
            which = self._display_path(mirror.locate(first)) + (f" and {len(rest)} more" if rest else "")
            self.reply["notes"].append(
                f"jobs see {which} as changed on the node, not as sent; delete a file there to have it sent again"
            )

    def _display_path(self, location: str) -> str:
        for point, real in [("~", self._settings.home), *((p, b["source"]) for p, b in self._settings.binds.items())]:
            if f"{location}/".startswith(f"{real}/") or location.startswith(f"{real}.conflict-"):
                return point + location[len(real) :]
        return location

    def _fetch(self, ids: Sequence[str], offset: int) -> Batch:
        """Fetch objects from the head's store, through this worker's agent."""
        while True:
            self._agent.sendall(wire.encode({"op": "fetch", "ids": ids, "offset": offset}))
            reply, data = wire.receive(self._agent)
            if "error" in reply:
                raise AgentError(**reply["error"])
            if reply["sizes"]:
                return reply["sizes"], reply["goes_on"], data
            time.sleep(0.05)  # An upload is writing to the store.


def _refresh_git_index(location: str, listing: Listing) -> None:
    """Refresh git's index. Otherwise `git diff` would look for the blobs of unchanged files, which were not sent."""
    if ".git/index" in listing and shutil.which("git"):
        run(["git", "-C", location, "update-index", "-q", "--refresh"])


def _truncate_notes(notes: Iterable[str]) -> list[str]:
    notes = list(notes)
    rest = len(notes) - _MAX_LISTED
    return (
        [*notes[:_MAX_LISTED], f"and {rest} more; the files that were kept end in .conflict-N"] if rest > 0 else notes
    )
