"""Finds the stacks of other Pulumi projects in a backend, in the cheapest way that the backend allows."""

from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from skyiac.engine.checkpoints import STACKS_FOLDER, parse_to_read
from skyiac.engine.deployment import Deployment
from skyiac.errors import SkyiacError
from skyiac.state.backend import Kind
from skyiac.state.object_location import bucket_of
from skyiac.state.state import ProgramStack
from skyiac.state.store import Store
from skyiac.tokens import CLUSTER, VOLUME

if TYPE_CHECKING:
    from skyiac.state.bucket_objects import BucketStore

_OWN_PROJECTS = {*(kind.project for kind in Kind), "skyiac-receipts", "skyiac-spend"}
_ORGANIZATION = "organization"
"""That of every stack in a directory or a bucket."""


class Source(ABC):
    @abstractmethod
    def versions(self) -> dict[ProgramStack, str]:
        """Returns a text for each stack, which differs after the stack has changed."""

    @abstractmethod
    def deployment(self, stack: ProgramStack) -> Deployment:
        """Returns the stack's state, still encrypted. It may be empty if the stack has nothing of skyiac's."""


def source_of(store: Store) -> Source:
    if directory := store.backend.directory:
        return _Directory(directory / STACKS_FOLDER)
    return _Bucket(bucket) if (bucket := bucket_of(store.backend)) else _Engine(store.without_key())


class _Files(Source):
    """Reads checkpoints as `PROJECT/STACK.json`, or with `.gz`, with no engine."""

    @abstractmethod
    def _tags(self) -> dict[str, str]: ...

    @abstractmethod
    def _read(self, key: str) -> bytes | None: ...

    def versions(self) -> dict[ProgramStack, str]:
        found: dict[ProgramStack, str] = {}
        for key, tag in sorted(self._tags().items()):
            project, _, file = key.partition("/")
            if project not in _OWN_PROJECTS and file.endswith((".json", ".json.gz")):
                stack = ProgramStack(_ORGANIZATION, project, file.removesuffix(".gz").removesuffix(".json"))
                found.setdefault(stack, tag)
        return found

    def deployment(self, stack: ProgramStack) -> Deployment:
        key = f"{stack.project}/{stack.name}.json"
        if (content := self._read(key)) is None:
            from skyiac.state.mirror import unzipped

            content = unzipped(self._read(f"{key}.gz") or b"")
        if not any(token.encode() in content for token in (CLUSTER, VOLUME)):  # Such a stack can be very large.
            return Deployment()
        if deployment := parse_to_read(content):
            return deployment
        raise SkyiacError("damaged-state", f"the state of {stack} is damaged", "repair it with `pulumi stack import`")


class _Directory(_Files):
    def __init__(self, root: Path) -> None:
        self._root = root

    def _tags(self) -> dict[str, str]:
        tags = {}
        projects = (each for each in _entries(self._root) if each.name not in _OWN_PROJECTS)
        for path in (path for project in projects for path in _entries(project)):
            with suppress(FileNotFoundError):
                found = path.stat()
                tags[f"{path.parent.name}/{path.name}"] = f"{found.st_ino} {found.st_size} {found.st_mtime_ns}"
        return tags

    def _read(self, key: str) -> bytes | None:
        try:
            return (self._root / key).read_bytes()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise SkyiacError("store-failed", f"cannot read {self._root / key}: {error.strerror}") from None


def _entries(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise SkyiacError("store-failed", f"cannot list {folder}: {error.strerror}") from None


class _Bucket(_Files):
    def __init__(self, bucket: "BucketStore") -> None:
        self._bucket = bucket

    def _tags(self) -> dict[str, str]:
        return self._bucket.tags(STACKS_FOLDER, depth=2)

    def _read(self, key: str) -> bytes | None:
        return self._bucket.get(f"{STACKS_FOLDER}/{key}")


class _Engine(Source):
    def __init__(self, store: Store) -> None:
        self._store = store

    def versions(self) -> dict[ProgramStack, str]:
        from skyiac.engine.other_projects import list_all

        # Beside its root, a stack with a component has that and its child.
        listed = list_all(self._store.workspace(Kind.CLUSTER.project), min_resources=3)
        versions = {ProgramStack(*name.split("/")): version for name, version in listed.items()}
        return {stack: version for stack, version in versions.items() if stack.project not in _OWN_PROJECTS}

    def deployment(self, stack: ProgramStack) -> Deployment:
        from skyiac.engine.other_projects import export

        try:
            return export(self._store.workspace(stack.project), stack.reference)
        except SkyiacError as error:
            if error.code == "no-stack":
                return Deployment()
            raise
