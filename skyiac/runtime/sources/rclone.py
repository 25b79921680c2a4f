"""Queries buckets with rclone. The client uses this too, before any node exists."""

from __future__ import annotations

import re
import subprocess
import tempfile
from typing import Mapping, Sequence

from skyiac.runtime.programs import last_line, run
from skyiac.runtime.sources.stores import REMOTE
from skyiac.runtime.wire import AgentError

_SHORT_TIMEOUTS = ("--contimeout=10s", "--timeout=30s", "--low-level-retries=2", "--retries=1")
_MISSING = re.compile("directory not found|NoSuchBucket|bucket does not exist|notFound")
_REFUSED = re.compile(r"(?i)\b40[013]\b|denied|forbidden|credentials")
_LOG_PREFIX = re.compile(r"^[\d/]+ [\d:]+ \w+ ?: (Failed to \w+( with \d+ errors: last error was)?: )?")


class Remote:
    """A reachable bucket, or a path in one. Creating it raises `bucket-missing`, `-refused` or `-unreachable`."""

    def __init__(self, program: str, url: str, auth_environments: Sequence[Mapping[str, str]]) -> None:
        self.program = program
        self.url = url
        self.path = path_of(url)
        errors = []
        for self.env in auth_environments:
            first_entry, error = self._peek()
            if error is None:
                self.is_empty = not first_entry
                return
            errors.append(error)
            if not _REFUSED.search(error):
                break
        if _MISSING.search(errors[0]):
            raise AgentError("bucket-missing", f"there is no {url}", "check the name, and the store's address")
        code = "bucket-refused" if _REFUSED.search(errors[0]) else "bucket-unreachable"
        raise AgentError(code, f"cannot list {url}: {errors[0]}")

    def run(self, *arguments: str, stdin: str = "") -> str:
        return call(self.program, self.env, self.url, *arguments, stdin=stdin)

    def _peek(self) -> tuple[bytes, str | None]:
        """The first name in the listing, and the error if there is one. A bucket may hold millions of objects."""
        argv = [self.program, "lsf", *_SHORT_TIMEOUTS, self.path]
        with tempfile.TemporaryFile("w+", errors="replace") as output:
            with subprocess.Popen(argv, env=self.env, stdout=subprocess.PIPE, stderr=output) as lister:
                first = lister.stdout.readline() if lister.stdout else b""
                if first:
                    lister.kill()
            output.seek(0)
            return first, None if first or lister.returncode == 0 else reason(output.read())


def path_of(url: str) -> str:
    return f"{REMOTE}:{url.partition('://')[2].rstrip('/')}"


def call(program: str, env: Mapping[str, str], url: str, *arguments: str, stdin: str = "") -> str:
    done = run([program, *arguments], env, input=stdin)
    if done.returncode:
        raise AgentError("bucket-failed", f"`rclone {arguments[0]}` failed for {url}: {reason(done.stderr)}")
    return done.stdout


def reason(log: str) -> str:
    return _LOG_PREFIX.sub("", last_line(log))
