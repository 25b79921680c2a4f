"""Encrypts the store's objects with a new key, and deletes the old keys.

To wrap those anew would not do: whoever could open them may have kept them.
"""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from skyiac.deploy.maintenance.hold import all_stacks
from skyiac.errors import SkyiacError
from skyiac.state import queue_backups
from skyiac.state.archive import garbage, layout
from skyiac.state.archive.archive import Archive
from skyiac.state.archive.layout import FileSet
from skyiac.state.archive.manifest import File
from skyiac.state.context import Event
from skyiac.state.encryption import DamagedObjectError, Keyring
from skyiac.state.object_location import objects_of
from skyiac.state.objects import StoreError
from skyiac.state.queue_backups import FOLDER, PARTS
from skyiac.state.store import Store


def replaceable_keys(store: Store) -> list[str]:
    """Returns the ids of the keys that this user can open. Whatever the others encrypt is left as it is."""
    keys, own = Keyring(store, objects_of(store.backend)), []
    for each in keys.ids():
        try:
            own.append(keys.get(each).id)
        except SkyiacError as error:
            store.context.interrupt.check()
            if isinstance(error, StoreError):
                raise
            store.context.on_event(Event("warning", f"key {each}", message=f"it is left as it is: {error.message}"))
    return own


def encrypt_store_anew(old: Store, new: Store, key_id: str, replaced: Collection[str]) -> None:
    objects = objects_of(old.backend)
    before, after = Keyring(old, objects), Keyring(new, objects, only=key_id)
    if not (old_ids := set(before.ids()).intersection(replaced)):
        return
    after.current()  # Once, before several threads would each make it.
    sets = [each for each in layout.list_sets(objects) if layout.read_json(objects, each.key).get("key") in old_ids]
    for file_set in sets:  # One after the other, since they share packs.
        _copy_set(Archive(before), Archive(after), file_set)
    parts = objects.names(PARTS)
    old.context.in_parallel(lambda owner: _copy_backup(before, after, owner, old_ids), objects.names(FOLDER))

    # Also what killed commands have left, which the old keys open too.
    garbage.remove_sets(objects, sets, lambda: _owners(new), old.context)
    backups = filter(None, (queue_backups.read(objects, owner) for owner in objects.names(FOLDER)))
    queue_backups.delete_parts(objects, set(parts) - {part for backup in backups for part in backup.parts})
    for each in old_ids:
        before.delete(each)


def _owners(store: Store) -> set[str]:
    return {state.summary.physical_name for state in all_stacks(store) if state.record}


def _copy_set(before: Archive, after: Archive, file_set: FileSet) -> None:
    def read(files: Sequence[File]) -> Iterator[Iterable[bytes]]:
        """`files` are in the order of `contents`, which can only be read through."""
        for wanted in files:
            for _, file, chunks in contents:
                if file.content == wanted.content:
                    yield chunks
                    break
                for _ in chunks:
                    pass

    try:
        manifest, contents = before.open(file_set)
        after.put(file_set.owner, file_set.name, manifest, read)
    except DamagedObjectError as error:
        _warn_of_loss(before.keys, file_set.owner, error)


def _copy_backup(before: Keyring, after: Keyring, owner: str, old_ids: Collection[str]) -> None:
    objects = before.objects
    while (backup := queue_backups.read(objects, owner)) and backup.key in old_ids:
        old_key, new_key = before.get(backup.key), after.current()
        parts = [f"{owner}@{os.urandom(8).hex()}" for _ in backup.parts]
        try:
            for source, destination in zip(backup.parts, parts, strict=True):
                before.store.context.interrupt.check()
                new_key.put(objects, f"{PARTS}/{destination}", old_key.get(objects, f"{PARTS}/{source}"))
        except DamagedObjectError as error:
            queue_backups.delete_parts(objects, parts)
            if queue_backups.read(objects, owner) == backup:  # Or else a command has added to it meanwhile.
                queue_backups.delete(objects, owner)
                _warn_of_loss(before, owner, error)
        else:
            queue_backups.replace(objects, backup, replace(backup, key=new_key.id, parts=parts))


def _warn_of_loss(keys: Keyring, owner: str, error: DamagedObjectError) -> None:
    message = f"{error.message}, so it is dropped; its next `up` or the controller stores it again"
    keys.store.context.on_event(Event("warning", owner, message=message))
