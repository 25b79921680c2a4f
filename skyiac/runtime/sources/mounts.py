"""Buckets as directories, through `rclone mount`.

Each has a directory under the agent's, with its cache and with all that it takes to mount it again after a reboot.
"""

from __future__ import annotations

import glob
import http.client
import json
import os
import select
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from typing import Any, Iterator, Sequence

from skyiac.runtime import programs
from skyiac.runtime.directory import AgentDirectory, read_text, remove, write_durably
from skyiac.runtime.sources.rclone import Remote, reason
from skyiac.runtime.wire import RefusalError, dial

_START_S = 60
_SETTLE_S = 2
_MOST_TRIES = 8  # rclone doubles its pause after each, so this is some minutes.
# A change that another node makes shows after this long. Stock rclone takes five minutes.
_FLAGS = ("--dir-cache-time=5s", "--s3-no-check-bucket", "--rc", "--rc-no-auth", "--rc-addr=unix://control")


class Mount:
    def __init__(self, directory: AgentDirectory, name: str) -> None:
        self.name = name
        self._directory = directory
        self._state = f"{directory.mounts}/{name}"
        self._file = f"{self._state}/mount.json"

    @classmethod
    def all_of(cls, directory: AgentDirectory) -> list[Mount]:
        files = glob.glob(f"{glob.escape(directory.mounts)}/*/mount.json")
        return [cls(directory, file.split("/")[-2]) for file in sorted(files)]

    @property
    def spec(self) -> dict[str, Any]:
        spec: dict[str, Any] = json.loads(read_text(self._file) or "")
        return spec

    def define(self, remote: Remote, path: str, flags: Sequence[str]) -> None:
        os.makedirs(self._state, mode=0o700, exist_ok=True)
        argv = [remote.program, "mount", remote.path, path, *_FLAGS, *flags]
        spec = {"version": 1, "url": remote.url, "path": path, "argv": argv, "env": dict(remote.env)}
        write_durably(self._file, json.dumps(spec).encode())

    def ensure(self) -> None:
        spec = self.spec
        if self._is_served() and os.path.ismount(spec["path"]):
            return
        if sys.platform == "linux" and not (os.access("/dev/fuse", os.W_OK) and _fusermount(spec["env"])):
            hint = "install the `fuse3` package and allow /dev/fuse, or write `mode: COPY`"
            raise RefusalError("no-fuse", f"{spec['url']} cannot be mounted, as the node has no FUSE", hint)
        unmount(spec["path"])
        os.makedirs(spec["path"], exist_ok=True)
        remove(f"{self._state}/control")
        own = [f"--cache-dir={self._state}/cache", f"--devname={programs.tag_of(self._directory.path)}"]
        with open(f"{self._state}/log", "wb") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            argv = [*spec["argv"], *own, *["--allow-other"] * may_share_mounts()]
            ended = programs.start_apart(argv, self._directory, env=spec["env"], cwd=self._state, **streams)
        deadline = time.monotonic() + _START_S
        try:
            while not os.path.ismount(spec["path"]):
                if select.select([ended], [], [], 0.02)[0] or time.monotonic() > deadline:
                    raise RefusalError("mount-failed", f"cannot mount {spec['url']}: {self._last_words()}")
        finally:
            os.close(ended)

    def flush(self) -> None:
        """Wait until every file that has been closed is in the bucket."""
        quiet_since, said = time.monotonic(), False
        # The kernel tells rclone of a close only afterwards. A file that stays dirty and unqueued is open elsewhere.
        while self._has_dirty_files() and time.monotonic() - quiet_since < _SETTLE_S:
            try:
                waiting = self._ask("vfs/queue").get("queue") or []
                for upload in waiting:
                    if upload["tries"] >= _MOST_TRIES:
                        raise ConnectionError
                    if not upload["tries"]:
                        self._ask("vfs/queue-set-expiry", id=upload["id"], expiry=-1)
            except (OSError, http.client.HTTPException):
                message = f"some files have not reached {self.spec['url']}: {self._last_words()}"
                hint = f"they are kept in {self._state}/cache, and sent once that is put right"
                raise RefusalError("upload-failed", message, hint) from None
            if waiting:
                quiet_since = time.monotonic()
                if not said:
                    print(f"skyiac: waiting for uploads to {self.spec['url']}", file=sys.stderr, flush=True)
                said = True
            time.sleep(0.1)

    def retire(self) -> None:
        """Jobs that have files open keep them."""
        self.flush()
        unmount(self.spec["path"])
        remove(self._file)

    def _has_dirty_files(self) -> bool:
        for folder, _, names in os.walk(f"{self._state}/cache/vfsMeta"):
            for name in names:
                try:
                    if json.loads(read_text(f"{folder}/{name}") or "{}").get("Dirty"):
                        return True
                except ValueError:  # It is being written.
                    return True
        return False

    def _is_served(self) -> bool:
        with suppress(OSError, http.client.HTTPException):
            return bool(self._ask("core/pid"))
        return False

    def _ask(self, method: str, **arguments: object) -> dict[str, Any]:
        connection = http.client.HTTPConnection("rclone")
        with dial(f"{self._state}/control") as connection.sock:
            connection.sock.settimeout(60)
            connection.request("POST", f"/{method}", json.dumps(arguments), {"Content-Type": "application/json"})
            answer: dict[str, Any] = json.load(connection.getresponse())
        return answer

    def _last_words(self) -> str:
        return reason(read_text(f"{self._state}/log") or "")


def may_share_mounts() -> bool:
    """Whether other users, such as a container's root, may be let in. The node's directory still keeps others out."""
    return os.getuid() == 0 or "user_allow_other" in (read_text("/etc/fuse.conf") or "").splitlines()


def release_all(directory: AgentDirectory) -> None:
    """Nothing may stay mounted in a directory that is about to be removed: that would empty the bucket."""
    for mount in Mount.all_of(directory):
        with suppress(RefusalError):
            mount.flush()
        unmount(mount.spec["path"])
    for path in _mounted_as(programs.tag_of(directory.path)):
        unmount(path)


def unmount(path: str) -> None:
    helper = _fusermount(os.environ)
    programs.run([helper, "-uz", path] if helper else ["umount", "-f", path])


def _fusermount(env: Any) -> str | None:
    return shutil.which("fusermount3", path=f"{env.get('PATH', '')}:{os.defpath}")


def _mounted_as(source: str) -> Iterator[str]:
    with suppress(FileNotFoundError), open("/proc/self/mounts", "rb") as table:
        for words in map(bytes.split, table.readlines()):
            if words[0] == source.encode():
                yield os.fsdecode(words[1].decode("unicode_escape").encode("latin-1"))
