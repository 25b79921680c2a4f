"""Keeps a plan's uploads in the store beside the backend, so that it can be applied again with no checkout."""

import shutil
import stat
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from skyiac.client.versions import git_metadata
from skyiac.compiler.plan import Plan, Upload
from skyiac.deploy import restore_directory
from skyiac.errors import SkyiacError
from skyiac.filetree.restored import COMMIT, FILES, GIT, is_upload_name, upload_name
from skyiac.filetree.snapshot import Snapshot
from skyiac.filetree.tree import FileTree
from skyiac.home import private_directory
from skyiac.state.archive import garbage
from skyiac.state.archive.archive import Archive, Contents
from skyiac.state.archive.layout import list_sets
from skyiac.state.archive.manifest import File, Manifest
from skyiac.state.backend import Kind, StackId
from skyiac.state.context import Event
from skyiac.state.encryption import Keyring
from skyiac.state.object_location import objects_of
from skyiac.state.objects import DirectoryStore, ObjectStore, StoreError
from skyiac.state.store import Store

_LARGE = 256 << 20
_SPARE_BYTES = 1 << 30


def archive_of(store: Store) -> Archive:
    return Archive(Keyring(store, objects_of(store.backend)))


def name_of(upload: Upload) -> str:
    return upload_name(upload.digest, is_workdir=upload.is_workdir)


def uploads_in(plans: Iterable[Plan]) -> list[Upload]:
    """Returns all that these plans send, to nodes and to buckets, each once."""
    found: list[Upload] = []
    for plan in plans:
        found += [*plan.uploads, *uploads_in(plan.service.templates if plan.service else ())]
        found += [each for bucket in (plan.sources.buckets if plan.sources else ()) for each in bucket.uploads]
    return list({name_of(each): each for each in found}.values())


def keep_uploads(store: Store, plan: Plan, directory: Path) -> None:
    """Stores the uploads of the plan and of its later stages, as they were previewed. Paths start from `directory`.

    Raises the first failure, once it has tried them all.
    """
    if not (wanted := uploads_in([plan, *plan.stages[plan.stage :]])):
        return
    archive, failures = archive_of(store), []
    for upload in not_kept(store, plan, wanted):
        try:
            _keep(archive, plan, upload, _tree_in(store, directory, upload))
        except SkyiacError as error:
            store.context.interrupt.check()
            failures.append(error)
    if failures:
        raise failures[0]


def not_kept(store: Store, plan: Plan, wanted: Sequence[Upload]) -> list[Upload]:
    kept = archive_of(store).find_all(_owner_of(plan), set(map(name_of, wanted))) if wanted else {}
    return [upload for upload in wanted if name_of(upload) not in kept]


def is_in(store: Store, directory: Path, upload: Upload) -> bool:
    """Whether a checkout has the upload as it was applied."""
    with suppress(SkyiacError, OSError):
        return _tree_in(store, directory, upload).digest() == upload.digest
    return False


def restore_upload(store: Store, plan: Plan, upload: Upload, directory: Path) -> bool:
    """Writes the upload below `directory`, where the plugin looks for it. Returns whether the store has it."""
    archive, name = archive_of(store), name_of(upload)
    if not (directory / name).exists():
        if (file_set := archive.find(_owner_of(plan), name)) is None:
            return False
        restore_directory.remove(partial := directory / "partial")
        _write(private_directory(partial), *archive.open(file_set))
        partial.rename(directory / name)
    return True


def remove_uploads(store: Store, plan: Plan, but: Iterable[Upload] = ()) -> None:
    """Those of a launch that waits in the launch queue stay too."""
    queued = store.last_seen(StackId(Kind.CLUSTER, plan.name)).queued
    waiting = queued.plans()[0] if queued else None
    kept = set(map(name_of, [*but, *uploads_in([waiting, *waiting.stages] if waiting else [])]))
    remove_sets(store, plan.physical_name, lambda name: is_upload_name(name) and name not in kept)


def remove_sets(store: Store, owner: str, is_unneeded: Callable[[str], bool]) -> None:
    """Removes a cluster's sets of files, by name. What a failure leaves is removed with a later cluster's."""

    def find_owners() -> set[str]:
        return {state.summary.physical_name for state in store.read_all(Kind.CLUSTER) if state.record}

    with suppress(SkyiacError):
        objects = objects_of(store.backend)
        if sets := [each for each in list_sets(objects) if each.owner == owner and is_unneeded(each.name)]:
            garbage.remove_sets(objects, sets, find_owners, store.context)


def _owner_of(plan: Plan) -> str:
    """A replica's uploads are kept once, as its service's."""
    return plan.replica.owner if plan.replica else plan.physical_name


def _tree_in(store: Store, directory: Path, upload: Upload) -> FileTree:
    own_outputs = filter(None, [store.backend.directory])
    return FileTree(directory / Path(upload.source).expanduser(), exclude=own_outputs, workdir=upload.is_workdir)


def _keep(archive: Archive, plan: Plan, upload: Upload, tree: FileTree) -> None:
    with tempfile.TemporaryDirectory(prefix="skyiac-") as scratch, tree.reading():
        snapshot = tree.as_previewed(upload.digest)
        commit, git = git_metadata(tree, snapshot, Path(scratch, GIT)) if upload.is_workdir else (None, None)
        snapshots = {FILES: snapshot} | ({GIT: git} if git else {})
        manifest = Manifest({name: list(_files_of(each)) for name, each in snapshots.items()}, {COMMIT: commit})

        def read(files: Sequence[File]) -> Iterator[Iterable[bytes]]:
            require_space(archive.objects, files)
            if (size := sum(file.size for file in files)) > _LARGE:
                message = f"storing {size / 2**30:.1f} GiB of {upload.source} for recovery, in {archive.objects}"
                archive.keys.store.context.on_event(Event("note", plan.name, message=message))
            return _contents(snapshots, files)

        archive.put(plan.physical_name, name_of(upload), manifest, read)


def _files_of(snapshot: Snapshot) -> Iterator[File]:
    for entry, content in snapshot.items():
        if content is not None:
            yield File(entry.path, entry.mode, content, entry.size if stat.S_ISREG(entry.mode) else 0)


def _contents(snapshots: Mapping[str, Snapshot], files: Sequence[File]) -> Iterator[Iterable[bytes]]:
    sources = {
        content: (snapshot, entry)
        for snapshot in snapshots.values()
        for entry, content in snapshot.items()
        if stat.S_ISREG(entry.mode)
    }
    for file in files:
        snapshot, entry = sources[file.content]
        yield snapshot.read(entry, file.content)


def require_space(objects: ObjectStore, files: Sequence[File]) -> None:
    """The stacks lie on the same disk, and cannot be written once it is full."""
    if isinstance(objects, DirectoryStore) and (size := sum(file.size for file in files)) > _LARGE:
        free = shutil.disk_usage(objects.root).free
        if size + _SPARE_BYTES > free:
            raise StoreError(objects, "write to", f"it takes {size / 2**30:.1f} GiB, and {free / 2**30:.1f} are free")


def _write(target: Path, manifest: Manifest, contents: Contents) -> None:
    entries = [(target / tree / file.path, file) for tree in sorted(manifest.trees) for file in manifest.trees[tree]]
    for path, file in entries:
        if stat.S_ISDIR(file.mode):
            path.mkdir()
        elif stat.S_ISLNK(file.mode):
            path.symlink_to(file.content)
    for tree, file, chunks in contents:
        with (target / tree / file.path).open("xb") as output:
            output.writelines(chunks)
    for path, file in reversed(entries):
        if not stat.S_ISLNK(file.mode):
            path.chmod(stat.S_IMODE(file.mode) | stat.S_IRUSR)
    if commit := manifest.details.get(COMMIT):
        (target / COMMIT).write_text(commit)
