"""Where stacks are kept, and what unlocks their secrets."""

import hashlib
import json
import os
import re
import secrets
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import Enum
from pathlib import Path

from skyiac.engine.checkpoints import Checkpoints, directory_of
from skyiac.engine.secrets import IF_LOST, PASSPHRASE_VARIABLE, passphrase_from_environment
from skyiac.errors import SkyiacError
from skyiac.home import skyiac_home, write_private
from skyiac.loader.project import Project


class Kind(str, Enum):
    CLUSTER = "cluster"
    VOLUME = "volume"

    @property
    def project(self) -> str:
        """The Pulumi project of such stacks."""
        return "skyiac" if self is Kind.CLUSTER else "skyiac-volumes"


@dataclass(frozen=True, order=True)
class StackId:
    kind: Kind
    name: str

    @staticmethod
    def can_have(name: str) -> bool:
        """Whether `name` follows Pulumi's rule, which also keeps it from being a path."""
        return bool(re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}", name))

    def __post_init__(self) -> None:
        if not self.can_have(self.name):
            raise SkyiacError(
                "invalid-name",
                f"{self.name!r} cannot name a {self.kind.value}",
                "use up to 100 letters, digits, `.`, `_` and `-`, starting with a letter or digit",
            )

    def __str__(self) -> str:
        return f"{self.kind.value} {self.name}"


@dataclass(frozen=True)
class Backend:
    url: str
    """Any Pulumi backend URL. The path of a `file://` one is absolute."""
    secrets_provider: str | None = None
    passphrase_override: str | None = field(default=None, repr=False, compare=False)
    """A passphrase to use in place of the user's."""
    store_url: str | None = field(default=None, compare=False)
    """Where what is no Pulumi state is kept, if not beside the stacks."""
    is_keyless: bool = field(default=False, compare=False)
    """Whether its passphrase is a random one, for operations that decrypt nothing."""
    is_held: bool = field(default=False, compare=False)
    """Whether this is the command that rotates or moves it, for which all others are refused."""

    @classmethod
    def private(cls) -> "Backend":
        return cls(f"file://{skyiac_home() / 'state'}")

    @classmethod
    def of(cls, project: Project) -> "Backend":
        return cls(project.backend or cls.private().url, project.secrets_provider, store_url=project.store)

    @classmethod
    def used_here(cls) -> list["Backend"]:
        """Returns every backend in which this machine has changed a stack."""
        notes = sorted((skyiac_home() / "backends").glob("*/backend.json"))
        return [cls(url) for url in map(_url_in, notes) if url]

    def remember(self) -> None:
        if _url_in(note := self.cache / "backend.json") != self.url:
            write_private(note, json.dumps({"format": 1, "url": self.url}).encode())

    def forget(self) -> None:
        (self.cache / "backend.json").unlink(missing_ok=True)

    def __str__(self) -> str:
        return re.sub(r"(?<=://)[^/@]*@", "", self.url)  # A database URL can hold a password.

    @property
    def is_private(self) -> bool:
        return self.url == Backend.private().url

    @property
    def directory(self) -> Path | None:
        """The backend's path if it is a directory, which can be read without starting the engine."""
        return directory_of(self.url)

    @property
    def cache(self) -> Path:
        """The directory for what this machine caches of the backend. Deleting it loses nothing."""
        return skyiac_home() / "backends" / hashlib.sha256(os.fsencode(self.url)).hexdigest()[:16]

    @property
    def metadata_dir(self) -> Path:
        """The directory for skyiac's own locks and notes. It is in a directory backend, whose users then share it."""
        return self.directory / ".skyiac" if self.directory else self.cache

    def without_key(self) -> "Backend":
        """Returns the backend with a random passphrase, since the engine wants one even when it decrypts nothing."""
        return replace(self, secrets_provider=None, passphrase_override=secrets.token_urlsafe(32), is_keyless=True)

    def passphrase(self) -> str:
        if self.passphrase_override is not None:
            return self.passphrase_override
        if (given := passphrase_from_environment()) is not None:
            return given
        main, backup = _passphrase_files()
        # No new one takes the place of a lost one: once that was restored, stacks made meanwhile would not open.
        if not main.exists() and not backup.exists():
            used = [self] if _url_in(self.cache / "backend.json") else []
            names = sorted({name for backend in (Backend.private(), *used) for name in backend._encrypted_stacks()})
            if names and not main.exists():  # Another command may have made both meanwhile.
                if self.secrets_provider:
                    return secrets.token_urlsafe(32)  # It encrypts nothing here.
                message = f"the passphrase of {', '.join(names)} is missing: there is neither {main} nor {backup.name}"
                hint = f"restore either, or set {PASSPHRASE_VARIABLE}; {IF_LOST}"
                raise SkyiacError("no-passphrase", message, hint)
            write_private(main, secrets.token_urlsafe(32).encode(), overwrite=False)
        return _generated_passphrase()

    @property
    def generated_passphrase_file(self) -> Path | None:
        """Where its passphrase is, if that is the one which skyiac has made."""
        return _passphrase_files()[0] if not self.secrets_provider and passphrase_from_environment() is None else None

    def _encrypted_stacks(self) -> list[str]:
        """Returns the names of the stacks that a passphrase encrypts, as last seen."""
        return [name for files in map(self.checkpoints, Kind) for name in files.names() if files.needs_passphrase(name)]

    def checkpoints(self, kind: Kind) -> Checkpoints:
        """Returns the stacks' files, or this machine's mirror of them."""
        directory = self.directory
        return Checkpoints.in_backend(directory, kind.project) if directory else Checkpoints(self.cache, kind.project)


def _url_in(note: Path) -> str | None:
    with suppress(FileNotFoundError, ValueError, LookupError, TypeError):
        return str(json.loads(note.read_bytes())["url"])
    return None


def _passphrase_files() -> tuple[Path, Path]:
    return skyiac_home() / "passphrase", skyiac_home() / "passphrase.bak"


def next_generated_passphrase() -> str:
    """Returns the passphrase that is to replace the generated one. It is stored before it encrypts anything."""
    write_private(_next_file(), secrets.token_urlsafe(32).encode(), overwrite=False)
    return _next_file().read_text()


def forget_next_passphrase() -> None:
    _next_file().unlink(missing_ok=True)


def replace_generated_passphrase(passphrase: str) -> None:
    for path in reversed(_passphrase_files()):  # Of two that differ, the main one counts.
        write_private(path, os.fsencode(passphrase))


def _next_file() -> Path:
    return skyiac_home() / "passphrase.next"


def _generated_passphrase() -> str:
    """Returns the passphrase, and repairs either of its two copies from the other. No cluster opens without it."""
    main, backup = _passphrase_files()
    copies = {path: path.read_bytes().strip(b"\0 \t\r\n") if path.exists() else b"" for path in (main, backup)}
    whole = copies[backup] if copies[backup].startswith(copies[main]) else copies[main]
    if not whole:
        hint = f"restore it from a backup, or delete it and any passphrase.bak if no stack needs it; {IF_LOST}"
        raise SkyiacError("damaged-passphrase", f"{main} is empty", hint)
    for path in (path for path, copy in copies.items() if copy != whole and whole.startswith(copy)):
        with suppress(OSError):
            write_private(path, whole)
    return os.fsdecode(whole)
