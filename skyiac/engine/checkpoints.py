"""The files in which a directory backend keeps its stacks, which skyiac reads without starting the engine."""

import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from skyiac.engine.deployment import Deployment, require_known_format
from skyiac.errors import SkyiacError

ALL_STACKS_FOLDER = ".pulumi/stacks"
_LAYOUT = "version: 1\n"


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
    return f"{ALL_STACKS_FOLDER}/{project}"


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
        return cls(backend / ".pulumi", project)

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
                _write_once(self._layout, _LAYOUT)
            if self._layout.read_text() != _LAYOUT:
                return False
            _write_once(self.file(stack), json.dumps(empty))
        except OSError:
            return False
        return True

    def require_known_layout(self) -> None:
        """Refuses a backend whose stacks lie elsewhere than skyiac looks, and repairs a truncated layout file."""
        with suppress(OSError, ValueError):
            text = self._layout.read_text()
            if text != _LAYOUT and _LAYOUT.startswith(text):  # The engine would refuse the whole backend.
                self._layout.write_text(_LAYOUT)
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
