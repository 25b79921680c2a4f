"""The files in which a directory backend keeps its stacks, which skyiac reads without starting the engine."""

import json
import os
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from skyiac.engine.deployment import Deployment, require_known_format
from skyiac.errors import SkyiacError

ROOT_FOLDER = ".pulumi"
LAYOUT_KEY, LAYOUT = f"{ROOT_FOLDER}/meta.yaml", "version: 1\n"
STACKS_FOLDER = f"{ROOT_FOLDER}/stacks"
_COMPRESSED = r"(\.gz|\.zst)"
_COPY = rf"\.json{_COMPRESSED}?\.(bak|\d+|\w+\.tmp)$"
"""How the name ends of a stack's backup, of a retained state, and of a write that was cut short."""


@dataclass(frozen=True)
class Checkpoint:
    """The content of one stack's file."""

    stack: str
    """Its name, if the file says."""
    deployment: Deployment

    @classmethod
    def parse(cls, content: bytes, stack: str) -> "Checkpoint | None":
        """Returns None if `content` is damaged. Raises `UnknownFormatError` if it is of another format."""
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            stored = json.loads(content)
            require_known_format(stored, stack)
            checkpoint = stored["checkpoint"]
            latest = checkpoint.get("latest") or checkpoint.get("Latest")  # `stack import` writes a capital.
            deployment = Deployment.from_json(stored | {"deployment": latest}, stack)
            return cls(checkpoint.get("stack", "").rpartition("/")[2], deployment)
        return None

    def to_bytes(self) -> bytes:
        stored = self.deployment.to_json()
        stored["checkpoint"] = {"stack": self.stack, "latest": stored.pop("deployment")}
        return json.dumps(stored).encode()

    def as_file_of(self, project: str) -> tuple[str, bytes]:
        """Returns its key and its content in a backend, as the engine would write it."""
        stored = json.loads(Checkpoint(f"organization/{project}/{self.stack}", self.deployment).to_bytes())
        return f"{stacks_folder(project)}/{self.stack}.json", json.dumps(stored, indent=4).encode()


def parse_to_read(content: bytes) -> Deployment | None:
    """As `Checkpoint.parse`, for a stack that skyiac never writes, and which may therefore use any feature."""
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        checkpoint = json.loads(content)["checkpoint"]
        return Deployment.from_json({"deployment": checkpoint.get("latest") or checkpoint["Latest"]}, "")
    return None


def is_truncated(content: bytes) -> bool:
    """Whether a file lacks the end that the engine writes."""
    return not content.rstrip(b"\0\r\n ").endswith(b"\n}")


def stacks_folder(project: str) -> str:
    """Returns where a project's stacks lie in a backend that is a bucket."""
    return f"{STACKS_FOLDER}/{project}"


def folders_of(project: str) -> list[str]:
    """Returns where a directory or bucket has a project's stacks, their history and their backups."""
    return [stacks_folder(project), f"{ROOT_FOLDER}/history/{project}", f"{ROOT_FOLDER}/backups/{project}"]


def locks_folder(project: str, stack: str) -> str:
    return f"{ROOT_FOLDER}/locks/organization/{project}/{stack}"


def stack_at(key: str) -> tuple[str, str] | None:
    """Returns the project and the name of the stack whose state a file of a backend is, if it is one."""
    found = re.fullmatch(rf"{re.escape(STACKS_FOLDER)}/([^/]+)/([^/]+)\.json{_COMPRESSED}?", key)
    return (found[1], found[2]) if found else None


def is_attributes(key: str) -> bool:
    """Whether a file only describes another, as the stock CLI writes one for each in a directory."""
    return key.endswith(".attrs")


def old_states(keys: Collection[str]) -> list[str]:
    """Returns those files in `folders_of` that hold an earlier state. A stack's updates and its tags hold none."""
    present = set(keys)

    def is_old(key: str) -> bool:
        plain = re.sub(_COMPRESSED + "$", "", key)
        if key.startswith(f"{STACKS_FOLDER}/"):
            # Of a stack that is stored both ways, the engine reads the plain file.
            return bool(re.search(_COPY, key)) or (plain != key and plain in present)
        return not plain.endswith(".history.json")

    return [key for key in keys if is_old(key.removesuffix(".attrs"))]


@cache
def directory_of(backend_url: str) -> Path | None:
    return Path(backend_url.removeprefix("file://")) if backend_url.startswith("file://") else None


@dataclass(frozen=True)
class Checkpoints:
    """The files of one project's stacks: in a backend, or in a mirror of one."""

    root: Path
    project: str

    @classmethod
    def in_backend(cls, backend: Path, project: str) -> "Checkpoints":
        return cls(backend / ROOT_FOLDER, project)

    def names(self) -> list[str]:
        return sorted(path.stem for path in (self.root / "stacks" / self.project).glob("[A-Za-z0-9]*.json"))

    def file(self, stack: str) -> Path:
        return self.root / "stacks" / self.project / f"{stack}.json"

    def previous(self, stack: str) -> Path:
        """Returns the copy that the engine makes before each write."""
        return self.file(stack).with_name(f"{stack}.json.bak")

    def backups(self, stack: str) -> list[Path]:
        """Returns the copies that the engine makes after each change, newest first."""
        return sorted((self.root / "backups" / self.project / stack).glob("*.json"), reverse=True)

    def needs_passphrase(self, stack: str) -> bool:
        """Whether a passphrase encrypts the stack. This works on a damaged file too."""
        return bool(re.search(rb'"salt": *"v1:', self.file(stack).read_bytes()))

    def create(self, stack: str) -> bool:
        """Writes an empty stack as `pulumi stack init` does. False means that the engine must do it, or refuse."""
        empty = {"version": 3, "checkpoint": {"stack": f"organization/{self.project}/{stack}"}}
        try:
            if not self.root.exists():
                _write_once(self._layout, LAYOUT)
            if self._layout.read_text() != LAYOUT:
                return False
            _write_once(self.file(stack), json.dumps(empty))
        except OSError:
            return False
        return True

    def require_known_layout(self) -> None:
        """Refuses a backend whose stacks lie elsewhere than skyiac looks, and repairs a truncated layout file."""
        with suppress(OSError, ValueError):
            text = self._layout.read_text()
            if text != LAYOUT and LAYOUT.startswith(text):  # The engine would refuse the whole backend.
                self._layout.write_text(LAYOUT)
            elif (found := re.search(r"^version: *(\d+)", text, re.MULTILINE)) and found[1] != "1":
                message = f"the backend {self.root.parent} has layout version {found[1]}, which skyiac does not know"
                hint = "run `pulumi state upgrade` on it" if found[1] == "0" else "upgrade skyiac"
                raise SkyiacError("unknown-state-format", message, hint)

    def remove_empty_locks(self, stack: str) -> bool:
        """Removes the files of engines that were killed while they locked, and returns whether there were any.

        An engine that is writing its lock at this moment fails, before it has changed anything.
        """
        locks = (self.root / "locks" / "organization" / self.project / stack).glob("*")
        empty = [path for path in locks if _is_empty(path)]
        for path in empty:
            path.unlink(missing_ok=True)
        return bool(empty)

    @property
    def _layout(self) -> Path:
        return self.root / "meta.yaml"


def _is_empty(path: Path) -> bool:
    with suppress(OSError):
        return not path.read_bytes().strip(b"\0")
    return False


def _write_once(path: Path, text: str) -> None:
    """Writes a new file atomically, with the user's own umask, since a team may share the directory."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{os.urandom(16).hex()}.partial")
    try:
        with scratch.open("w") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        os.link(scratch, path)
    finally:
        scratch.unlink(missing_ok=True)
