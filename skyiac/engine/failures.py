"""Turns what a failed engine said into one error of skyiac's."""

import json
import os
import re
import socket
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import psutil

from skyiac.engine.events import Message, name_of
from skyiac.engine.hints import IF_LOST
from skyiac.errors import SkyiacError

SHORTAGES = ("no-capacity", "no-quota")

_LOCK = re.compile(r"created by (?P<user>.*)@(?P<host>\S+) \(pid (?P<pid>\d+)\) at (?P<since>\S+)")
_LOCK_COUNT = re.compile(r"is currently locked by (\d+) lock")
_TORN_LOCK = "unexpected end of JSON input"  # All that the engine says of a lock file that was never written.
_CODE = r"\ncode: (?P<code>[-a-z0-9]+)$"
_OWN_ERROR = re.compile(rf"(?:\nhelp: (?P<hint>.*))?{_CODE}", re.MULTILINE)
"""How an error of skyiac's own plugin ends."""
_SUMMARIES = {"update failed", "preview failed", "destroy failed", "refresh failed"}


@dataclass(frozen=True)
class LockHolder:
    user: str
    host: str
    pid: int
    since: str

    def __str__(self) -> str:
        return f"{self.user}@{self.host} (pid {self.pid}) since {self.since}"

    @property
    def is_gone_from_here(self) -> bool:
        """Whether it names this host, and no such process runs here. It may run on another host of the same name."""
        if self.host != socket.gethostname():
            return False
        try:
            os.kill(self.pid, 0)  # /proc may hide other users' processes.
            return bool(psutil.Process(self.pid).status() == psutil.STATUS_ZOMBIE)
        except (ProcessLookupError, psutil.NoSuchProcess):
            return True
        except (PermissionError, OverflowError):
            return False


class LockedError(SkyiacError):
    """`holders` is empty unless every one of them is known."""

    def __init__(
        self, stack: str, holders: Sequence[LockHolder], hint: str | None = None, secrets: Iterable[str] = ()
    ) -> None:
        who = redact("; ".join(map(str, holders)), secrets) or "a run that cannot be identified"
        hint = hint or f"wait for it; if you are sure that it has ended, run `skyiac unlock {stack}`"
        super().__init__("locked", f"{stack} is locked by {who}", hint)
        self.holders = tuple(holders)


def explain_failure(stack: str, stderr: str, errors: Sequence[Message], secrets: Iterable[str]) -> SkyiacError:
    """`stderr` and `errors` are as the engine gave them: a redacted text can no longer be recognised."""
    specific = [error for error in errors if error.text not in _SUMMARIES]
    # The plan's later steps are missed whenever an earlier one fails.
    specific = [error for error in specific if "expected resource operations" not in error.text] or specific
    # The program fails too when a resource does, with nothing to add.
    causes = [error for error in specific if error.urn and "pulumi:pulumi:Stack" not in error.urn] or specific
    said = "\n".join(dict.fromkeys(f"{name_of(e.urn)}: {e.text}" if e.urn else e.text for e in causes))
    said = said or stderr.strip().removeprefix("error: ") or "the engine was killed"

    if "is currently locked" in said or said == _TORN_LOCK:
        return LockedError(stack, _holders(said), secrets=secrets)
    if re.search(r"\.pulumi/.*: (no space left on device|dis[ck] quota exceeded)", said):
        hint = "free some space there, and run the same command again to finish"
        return SkyiacError("disk-full", f"the disk that holds the state of {stack} is full", hint)
    if said.startswith("no stack named"):
        return SkyiacError("no-stack", f"there is no stack {stack}")
    if "incorrect passphrase" in said:
        return SkyiacError(
            "wrong-passphrase",
            f"wrong passphrase: the state of {stack} was encrypted with another",
            f"set PULUMI_CONFIG_PASSPHRASE to the passphrase of whoever made it; {IF_LOST}",
        )
    if re.search("violates plan|not allowed by the plan|expected resource operations", said):
        # The engine's text quotes input values, those of stored secrets among them.
        return SkyiacError(
            "plan-violated", f"{stack} changed after the preview, so the engine stopped", "preview it again"
        )
    said = redact(said, secrets)
    if (endings := list(_OWN_ERROR.finditer(said))) and all(_OWN_ERROR.search(cause.text) for cause in causes):
        # A shortage starts a failover, which must not hide another resource's worse failure.
        worst = min(endings, key=lambda ending: ending["code"] in SHORTAGES)
        return SkyiacError(worst["code"], _OWN_ERROR.sub("", said), worst["hint"])
    message, _, hint = re.sub(_CODE, "", said, flags=re.MULTILINE).partition("\nhelp: ")
    return SkyiacError("engine-failed", message, hint or None)


def _holders(said: str) -> list[LockHolder]:
    holders = [LockHolder(m["user"], m["host"], int(m["pid"]), m["since"]) for m in _LOCK.finditer(said)]
    count = _LOCK_COUNT.search(said)
    return holders if count and int(count[1]) == len(holders) else []


@contextmanager
def explained_by(cloud: str | None) -> Iterator[None]:
    """Lets a target put what its plugin said in the user's terms."""
    try:
        yield
    except SkyiacError as error:
        if cloud is None or error.code != "engine-failed":
            raise
        from skyiac.components.targets import resources_for  # Loads Pulumi's SDK.

        raise resources_for(cloud).explain(error) from None


def redact(text: str, secrets: Iterable[str]) -> str:
    """skyiac's own marks stay whole: a secret such as `no` must not hide the code `no-capacity`."""
    spellings = {form for secret in secrets if secret for form in (secret, json.dumps(secret)[1:-1])}
    if not spellings:
        return text
    secret = "|".join(map(re.escape, sorted(spellings, key=len, reverse=True)))
    found = re.compile(rf"(?P<secret>{secret})|{_CODE}|\nhelp: |\[secret\]", re.MULTILINE)
    return found.sub(lambda match: "[secret]" if match["secret"] else match[0], text)
