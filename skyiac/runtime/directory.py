"""The directory that holds a node's agent, and the settings in it."""

from __future__ import annotations

import fcntl
import json
import os
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO, Iterator, NamedTuple

SETTINGS_FORMAT = 1
BACKING_DIRECTORY = "/.skyiac-node/files"
"""The directory, in the login's home, that absolute paths link to if only root could write them."""

sync_data = getattr(os, "fdatasync", os.fsync)


class MemberSettings(NamedTuple):
    """A node, as the head knows it."""

    name: str
    """The node's name, which is also the name in its certificate."""
    ip: str
    cpus: float
    memory_gib: float
    devices: list[list[str]]
    """Pairs of an accelerator's name and its id."""


class Settings(NamedTuple):
    """The settings that the installer wrote. An agent reads them once, and is restarted when they change."""

    stamp: str
    """A hash that changes whenever another field does."""
    version: str
    digest: str
    python: str
    home: str
    env: dict[str, str]
    inherit_env: bool
    binds: dict[str, dict[str, Any]]
    rank: int
    members: list[MemberSettings]
    cluster_info: dict[str, Any]
    ports: list[int]
    """The head listens on the first of these that is free, and workers try each."""
    lease: float
    backoff: float
    log_limit: int
    idle: dict[str, Any] | None
    """The plan's `autostop`, and the fields of its `idle_scripts`."""
    installs_tools: bool | None
    hooks: list[dict[str, Any]] | None = None
    pool: dict[str, Any] | None = None
    """The `nodes` and `max_nodes` of the plan's pool, and whether a new worker `awaits_files`."""
    group: dict[str, Any] | None = None
    """The plan's `group`."""

    def describe(self, joined: list[bool]) -> dict[str, Any]:
        nodes = [{**member._asdict(), "joined": is_joined} for member, is_joined in zip(self.members, joined)]
        return {"version": self.version, "digest": self.digest, "nodes": nodes}


class AgentDirectory:
    """An agent's files.

    A shared one lies on a network filesystem, and is used by one machine after another. That machine writes its
    `placement`, and keeps SQLite, sockets and locks in a `local` directory of its own.
    """

    def __init__(self, path: str) -> None:
        self.path = os.path.normpath(path)
        self.placement_file = f"{self.path}.placement"
        self.placement = self._read_placement()
        self.is_shared = bool(self.placement)
        self.local: str = self.placement.get("local", self.path)
        self.zipapp = f"{self.path}/agent.pyz"
        self.settings = f"{self.path}/settings.json"
        self.authority = f"{self.path}/authority.json"
        self.identity = f"{self.path}/identity.pem"
        self.trusted = f"{self.path}/trusted.pem"
        self.ray_token = f"{self.path}/ray.token"
        self.database = f"{self.local}/queue.db"
        self.ledger = f"{self.path}/queue.ledger"
        self.secrets_key = f"{self.path}/secrets.key"
        self.logs = f"{self.path}/logs"
        self.daemon_log = f"{self.path}/agent.log"
        self.download_backups = f"{self.path}/sync/kept"
        """Copies of the node's downloads. It exists only on a node that loses its other files when it restarts."""
        self.manifests = f"{self.path}/sync"
        self.file_store = f"{self.path}/files"
        self.small_files = f"{self.local if self.is_shared else self.file_store}/small.db"
        self.versions = f"{self.path}/files/versions"
        self.job_directories = f"{self.path}/sync/jobs"
        self.bind_root = f"{self.path}/root"
        self.mounts = f"{self.path}/mounts"
        self.wrapper_config = f"{self.path}/surroundings.json"

    @property
    def is_offline(self) -> bool:
        """Whether this machine only stands in for a node that is not running. It keeps the queue, and runs no job."""
        return "offline" in self.placement

    def why_offline(self) -> dict[str, Any] | None:
        """The current `reason` why the node is not running, and whether it `is_pending`, and so starts by itself."""
        return self._read_placement().get("offline", self.placement["offline"]) if self.is_offline else None

    def socket(self, daemon: str) -> str:
        return f"{self.local}/{daemon}.sock"

    def lock_for(self, directory: str) -> str:
        """The directory to lock in place of one of the agent's."""
        if not self.is_shared:
            return directory
        os.makedirs(stand_in := f"{self.local}/locks/{os.path.basename(directory)}", exist_ok=True)
        return stand_in

    def deadline(self, pid: int) -> str:
        """The file that tells a container task's first process when its grace period ends, by `loop.clock`."""
        return f"{self.path}/deadline.{pid}"

    def is_installed(self) -> bool:
        return os.path.exists(self.settings)

    def has_queue(self) -> bool:
        """Whether the agent is installed, with its database or its ledger: it can rebuild either from the other."""
        return self.is_installed() and (os.path.exists(self.database) or os.path.exists(self.ledger))

    def read_settings(self) -> Settings:
        with open(self.settings, "rb") as file:
            data = json.load(file)
        for member, granted in zip(data["members"], self.placement.get("members", ())):
            member.update(granted)
        data["env"].update(self.placement.get("env", {}))
        if self.is_offline:
            data["idle"] = None
        data["members"] = [MemberSettings(*map(member.get, MemberSettings._fields)) for member in data["members"]]
        return Settings(*map(data.get, Settings._fields))

    def read_wrapper_config(self) -> dict[str, Any]:
        """The job wrapper's config: `check` is a command that must pass before any job, and `container` what jobs run
        in.
        """
        wrapper_config: dict[str, Any] = json.loads(read_text(self.wrapper_config) or "{}")
        return wrapper_config

    def claim(self, daemon: str) -> bool:
        """Take the lock of `daemon` until this process ends. False if another process has it."""
        descriptor = os.open(f"{self.local}/{daemon}.lock", os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            os.close(descriptor)
            return False
        with suppress(OSError):  # A full disk must not keep the agent from starting.
            os.write(descriptor, b"%10d\n" % os.getpid())
        return True

    def holder(self, daemon: str) -> int | None:
        """The pid that holds the lock of `daemon`.

        That daemon must not call this, since closing the file drops its lock.
        """
        try:
            with open(f"{self.local}/{daemon}.lock", "rb+") as file:
                try:
                    os.lockf(file.fileno(), os.F_TEST, 0)
                except (BlockingIOError, PermissionError):
                    return int(file.read())
        except (OSError, ValueError):
            pass
        return None

    def _read_placement(self) -> dict[str, Any]:
        placement: dict[str, Any] = json.loads(read_if_present(self.placement_file) or "{}")
        return placement


def write_durably(path: str, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def copy_durably(source: str, path: str) -> None:
    import shutil

    with open(source, "rb") as original, replacing(path) as copy:
        shutil.copyfileobj(original, copy, 1 << 20)


def write_script(path: str, text: str) -> None:
    """Write an executable file atomically, unless it is up to date. Each agent writes it again, so it is not synced."""
    if read_text(path) != text:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        scratch = f"{path}.{os.getpid()}.partial"
        try:
            with open(os.open(scratch, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o755), "wb") as file:
                file.write(os.fsencode(text))
            os.replace(scratch, path)
        finally:
            remove(scratch)


@contextmanager
def replacing(path: str) -> Iterator[BinaryIO]:
    """Write a file atomically and durably, readable only by its owner."""
    scratch = f"{path}.{os.getpid()}.partial"
    try:
        with open(os.open(scratch, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(scratch, path)
    finally:
        remove(scratch)
    directory = os.open(os.path.dirname(path), os.O_RDONLY)
    try:
        with suppress(OSError):  # Some network filesystems cannot.
            os.fsync(directory)
    finally:
        os.close(directory)


def sync_file(path: str) -> None:
    with open(path, "rb+") as file:
        sync_data(file.fileno())


def read_text(path: str) -> str | None:
    try:
        with open(path, "rb") as file:
            return file.read().decode(errors="replace")
    except OSError:
        return None


def read_if_present(path: str) -> str | None:
    """Unlike `read_text`, this raises if the file is there and cannot be read, as when NFS has trouble."""
    try:
        with open(path, "rb") as file:
            return file.read().decode()
    except (FileNotFoundError, NotADirectoryError):
        return None


def remove(path: str) -> None:
    with suppress(OSError):
        os.unlink(path)
