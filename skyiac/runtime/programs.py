"""Running other programs on a node's behalf."""

from __future__ import annotations

import fcntl
import hashlib
import os
import pwd
import subprocess
from contextlib import contextmanager, suppress
from typing import Any, Iterator, Mapping, Sequence

from skyiac.runtime import processes
from skyiac.runtime.directory import AgentDirectory


def run(argv: Sequence[str], env: Mapping[str, str] | None = None, **options: Any) -> subprocess.CompletedProcess[str]:
    """Never raises: a program that is missing, or takes too long, has failed like any other."""
    options.setdefault("input", "")
    try:
        return subprocess.run(argv, env=env, capture_output=True, text=True, errors="replace", check=False, **options)
    except (OSError, subprocess.TimeoutExpired) as error:
        return subprocess.CompletedProcess(argv, 127, "", f"{argv[0]}: {getattr(error, 'strerror', 'timed out')}")


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2] or "it gave no reason"


def start_detached(argv: Sequence[str], directory: AgentDirectory, **options: Any) -> int:
    """Start a program that belongs to the node, not to the job that asks: no signal for that job reaches it.

    Gives a descriptor from which its exit code can be read.
    """
    status, theirs = os.pipe()
    script = f'{{ "$@" {theirs}>&-; echo $? >&{theirs}; }} <&0 &'
    try:
        subprocess.run(
            ["bash", "--norc", "-c", script, "bash", *argv],
            pass_fds=[theirs],
            start_new_session=True,
            preexec_fn=lambda: processes.Marks(directory.path).apply(processes.DAEMON),
            check=True,
            **options,
        )
    finally:
        os.close(theirs)
    return status


def login_environment(directory: AgentDirectory) -> dict[str, str]:
    """For tools that act as the node's user, with that user's own configuration, but find the network as jobs do."""
    settings = directory.read_settings()
    return {**os.environ, **settings.env, "HOME": login_home()}


def login_home() -> str:
    return os.environ.get("HOME") or account_home()


def account_home() -> str:
    """In a job, `HOME` is the node's own."""
    with suppress(KeyError):
        return pwd.getpwuid(os.getuid()).pw_dir
    return "/"


def name_for_path(path: str) -> str:
    """Names what belongs to a directory, so that it can be found even after the directory is gone."""
    return f"skyiac-{hashlib.sha256(os.fsencode(os.path.normpath(path))).hexdigest()[:12]}"


@contextmanager
def locked(directory: str) -> Iterator[None]:
    """A lock on the directory itself leaves no file behind, and works between users."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
