"""Moves skyiac's stacks and the store to another backend, file by file. Nothing is decrypted, so it needs no key.

Both backends are closed while the copy is made and checked. The pointer in the old one then decides the move, and what
follows it only tidies up. A run that is killed before that starts over, and one that is killed after it goes on.
"""

import hashlib
import io
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from skyiac.deploy.costs.spend import carry_notes
from skyiac.deploy.maintenance import hold
from skyiac.engine.checkpoints import LAYOUT, LAYOUT_KEY, ROOT_FOLDER, Checkpoint, folders_of, is_attributes, stack_at
from skyiac.errors import SkyiacError, refuse_if_newer
from skyiac.loader.project import Project
from skyiac.state import backend_status, documents
from skyiac.state.backend import Backend, StackId
from skyiac.state.backend_status import Status
from skyiac.state.context import Event
from skyiac.state.job_catalog import FOLDER as RECORDS
from skyiac.state.object_location import files_of, objects_of, own_store
from skyiac.state.objects import ObjectStore
from skyiac.state.ownership import principal_for
from skyiac.state.state import StackState
from skyiac.state.store import Store
from skyiac.tokens import RECORD

_NOTES = ("applied", "deleted", "sent", "unused")
"""Folders of `Backend.metadata_dir`, which is in the store only if the backend is a directory."""
_STORE = (
    RECORDS, "history", "keys", "files", "file-sets", "file-deletions", "queues", "queue-parts", "limits", "services",
    "spend", *_NOTES,
)  # fmt: skip
"""By name, since `state.store` may be a directory that holds other things too."""
_COPIED_KEY, _FORMAT = "backend/copied.json", 1
_MOST_PASSES = 4

Digests = dict[str, str]


@dataclass(frozen=True)
class Moved:
    destination: Backend
    stacks: tuple[StackId, ...]
    files: int
    """How many this run has copied and checked."""
    users_stacks: tuple[str, ...]
    """Those of users' own programs, which stay."""


@dataclass(frozen=True)
class _Part:
    """The engine's files, or the store's."""

    source: ObjectStore
    destination: ObjectStore
    folders: tuple[str, ...]

    def keys_in(self, objects: ObjectStore) -> list[str]:
        return sorted(key for folder in self.folders for key in objects.walk(folder))


def check_move(store: Store, destination: Backend) -> list[StackState]:
    """Refuses a move that cannot be made, and otherwise returns the stacks that it would move. It changes nothing."""
    source, parts = store.backend, _parts(store.backend, destination)
    if (status := backend_status.read(source)).moved_to != destination.url:
        status.require_unmoved(source)
        _require_vacant(source, destination, parts)
    return hold.all_stacks(hold.holder_of(store))


def move(store: Store, destination: Backend, pause_controllers: hold.PauseControllers) -> Moved:
    old, new = hold.holder_of(store), hold.holder_of(Store(destination, store.context))
    parts, files = _parts(old.backend, destination), 0
    with hold.closed(old.backend, "leave", destination):
        if backend_status.read(old.backend).moved_to != destination.url:
            check_move(store, destination)
            pause_controllers(old.backend)
            with hold.all_locked(old) as (states, _):
                files = _copy_and_point(old, new, parts, states)
        backend_status.update(destination, lambda now: replace(now, work=None) if _awaits(now, old.backend) else now)
        new.backend.remember()
        _delete_copied(old, parts)
    stacks = tuple(state.id for state in hold.all_stacks(new))
    return Moved(destination, stacks, files, tuple(hold.users_stacks(old.backend)))


def _parts(source: Backend, destination: Backend) -> dict[str, _Part]:
    if source.url == destination.url:
        raise SkyiacError("same-backend", f"the stacks are in {source} already", "run it with the old backend's config")
    old, new = files_of(source), files_of(destination)
    if old is None or new is None:
        message = f"{destination if old else source} is neither a directory nor a bucket"
        hint = "move each stack with `pulumi stack export` and `pulumi stack import`"
        raise SkyiacError("unsupported-backend", message, hint)
    folders = tuple(folder for project in hold.PROJECTS for folder in folders_of(project))
    return {"stacks": _Part(old, new, folders), "store": _Part(objects_of(source), objects_of(destination), _STORE)}


def _awaits(status: Status, source: Backend) -> bool:
    """Whether a backend holds an unfinished copy of `source`."""
    return status.work is not None and (status.work.kind, status.work.other) == ("arrive", source.url)


def _require_vacant(source: Backend, destination: Backend, parts: Mapping[str, _Part]) -> None:
    """This also refuses another spelling of the source's own URL, which the move would end by emptying."""
    status, files = backend_status.read(destination), parts["stacks"].destination
    if _awaits(status, source):
        return
    if status.work and status.work.other == destination.url:
        raise SkyiacError("same-backend", f"{destination} has the store of {source}", "give another URL")
    if status.work:
        raise backend_status.busy(destination, status.work)
    for part in parts.values():
        if keys := part.keys_in(part.destination):
            message = f"{part.destination} holds state of skyiac's already, such as {keys[0]}"
            raise SkyiacError("backend-in-use", message, "give a directory or a bucket's prefix that holds none")
    if (layout := files.get(LAYOUT_KEY)) != LAYOUT.encode() and (layout or files.walk(ROOT_FOLDER)):
        message = f"{destination} has a layout that skyiac does not know"
        raise SkyiacError("unknown-state-format", message, "run `pulumi state upgrade` on it, or give another URL")


def _copy_and_point(old: Store, new: Store, parts: Mapping[str, _Part], states: list[StackState]) -> int:
    key = backend_status.read(old.backend).key
    backend_status.update(new.backend, lambda _: Status(key=key, work=hold.new_work("arrive", old.backend.url)))
    parts["stacks"].destination.put(LAYOUT_KEY, io.BytesIO(LAYOUT.encode()))
    copied = {name: _copy(old, part) for name, part in parts.items()}
    # Through the engine, for a bucket: it must find the copy by this URL too.
    for state, copy in zip(states, new.context.in_parallel(new.read, [each.id for each in states]), strict=True):
        if not copy.exists or copy.fingerprint != state.fingerprint:
            raise _differs(f"{state.id} in {new.backend}")
    _carry_local_files(old, new)
    for state in states:
        _keep_owner(old, new, parts["stacks"].destination, state)
    documents.update(objects_of(old.backend), _COPIED_KEY, lambda _: {"format": _FORMAT, **copied})
    url, store_url = new.backend.url, new.backend.store_url
    backend_status.update(old.backend, lambda status: replace(status, moved_to=url, moved_store=store_url))
    return sum(map(len, copied.values()))


def _copy(store: Store, part: _Part) -> Digests:
    """Copies until a pass has read both sides and found them equal. A command may still be saving a job's log."""

    def compare(key: str) -> tuple[str | None, bool]:
        store.context.interrupt.check()
        if (content := part.source.get(key)) is None:
            return None, False
        if not (is_equal := key in present and part.destination.get(key) == content):
            part.destination.put(key, io.BytesIO(content))
        return _digest(content), is_equal

    for _ in range(_MOST_PASSES):
        keys = [key for key in part.keys_in(part.source) if not is_attributes(key)]
        present = set(part.keys_in(part.destination))
        store.context.in_parallel(part.destination.delete, sorted(present - set(keys)))
        found = dict(zip(keys, store.context.in_parallel(compare, keys), strict=True))
        if not (unequal := [key for key, (_, is_equal) in found.items() if not is_equal]):
            return {key: digest for key, (digest, _) in found.items() if digest}
    raise _differs(f"{part.destination}/{unequal[0]}")


def _differs(what: str) -> SkyiacError:
    hint = "nothing has moved; run it again once no other command is at work"
    return SkyiacError("copy-differs", f"{what} differs from its original", hint)


def _carry_local_files(old: Store, new: Store) -> None:
    """Copies what this machine keeps by a backend's URL, and nothing could make again."""
    pairs = [(old.backend.metadata_dir / name, new.backend.metadata_dir / name) for name in _NOTES]
    for source, destination in (*pairs, (own_store(old.backend).root / RECORDS, own_store(new.backend).root / RECORDS)):
        if source.is_dir():
            shutil.copytree(source, destination, dirs_exist_ok=True)
    carry_notes(old, new)


def _keep_owner(old: Store, new: Store, files: ObjectStore, state: StackState) -> None:
    """The default backend's one user has another identity than a user of a shared one."""
    here = old.context.directory
    before, after = (principal_for(Project(), each.backend, here, is_directory=False).user for each in (old, new))
    if before != after and state.record and state.deployment and state.record.owner == before:
        inputs = {"record": replace(state.record, owner=after).to_text()}
        resources = (replace(one, inputs=one.inputs | inputs) if one.type == RECORD else one for one in state.resources)
        checkpoint = Checkpoint(state.id.name, replace(state.deployment, resources=tuple(resources)))
        key, content = checkpoint.as_file_of(state.id.kind.project)
        files.put(key, io.BytesIO(content))
        new.read(state.id)


def _delete_copied(old: Store, parts: Mapping[str, _Part]) -> None:
    """Leaves one copy of each stack, so that no other tool acts on the old one, and a rotation reaches all there is."""
    objects = objects_of(old.backend)
    if not (copied := documents.read(objects, _COPIED_KEY)):
        return
    refuse_if_newer(copied["format"], _FORMAT, f"{objects}/{_COPIED_KEY}")
    for name, part in parts.items():
        old.context.in_parallel(part.source.delete, list(_still_as_copied(old, part, copied[name])))
    hold.all_stacks(old)  # Drops this machine's mirrors, and with them its connections.
    if not hold.users_stacks(old.backend):  # Or their clusters would be taken for orphans.
        old.backend.forget()
    objects.delete(_COPIED_KEY)


def _still_as_copied(old: Store, part: _Part, copied: Digests) -> Iterator[str]:
    for key in part.keys_in(part.source):
        is_changed = stack_at(key) and _digest(part.source.get(key) or b"") != copied.get(key)
        if is_attributes(key) or (key in copied and not is_changed):
            yield key
        else:
            message = "it was written after the copy, by a program that does not know of the move, and is left"
            old.context.on_event(Event("warning", f"{part.source}/{key}", message=message))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
