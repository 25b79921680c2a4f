"""Turns the messages of a failed engine into one `SkyiacError`."""

import json
import re
from collections.abc import Iterable, Sequence

from skyiac.engine.events import Message
from skyiac.engine.locks import LockInfo
from skyiac.engine.secrets import IF_LOST, PASSPHRASE_VARIABLE
from skyiac.engine.urns import ROOT, name_of
from skyiac.errors import SkyiacError

SHORTAGES = ("no-capacity", "no-quota")
"""The error codes that start a failover."""

_LOCK = re.compile(r"created by (?P<user>.*)@(?P<host>\S+) \(pid (?P<pid>\d+)\) at (?P<since>\S+)")
_LOCK_COUNT = re.compile(r"is currently locked by (\d+) lock")
_EMPTY_LOCK = "unexpected end of JSON input"  # All that the engine says of a lock file that was never written.
_CODE = r"\ncode: (?P<code>[-a-z0-9]+)$"
_PLUGIN_ERROR = re.compile(rf"(?:\nhelp: (?P<hint>.*))?{_CODE}", re.MULTILINE)
"""How an error of skyiac's own plugin ends."""
_TOO_NEW = re.compile("unsupported checkpoint version|update your version of the Pulumi CLI|needs support for the")
EMPTY_BACKEND = "backend-read-only"
_SUMMARIES = {"update failed", "preview failed", "destroy failed", "refresh failed"}


class LockedError(SkyiacError):
    """Another run has locked the stack. `locks` is empty unless every one of them could be read."""

    def __init__(
        self, stack: str, locks: Sequence[LockInfo], hint: str | None = None, secrets: Iterable[str] = ()
    ) -> None:
        who = redact("; ".join(map(str, locks)), secrets) or "a run that cannot be identified"
        hint = hint or f"wait for it; if you are sure that it has ended, run `skyiac unlock {stack}`"
        super().__init__("locked", f"{stack} is locked by {who}", hint)
        self.locks = tuple(locks)


def explain_failure(stack: str, stderr: str, errors: Sequence[Message], secrets: Iterable[str]) -> SkyiacError:
    """Returns the error for a failed run. `stderr` and `errors` must be unredacted, or they may not be recognised."""
    specific = [error for error in errors if error.text not in _SUMMARIES]
    # The plan's later steps are missed whenever an earlier one fails.
    specific = [error for error in specific if "expected resource operations" not in error.text] or specific
    # The program fails too when a resource does, with nothing to add.
    causes = [error for error in specific if error.urn and ROOT not in error.urn] or specific
    text = "\n".join(dict.fromkeys(f"{name_of(e.urn)}: {e.text}" if e.urn else e.text for e in causes))
    text = text or stderr.strip().removeprefix("error: ") or "the engine was killed"

    if "is currently locked" in text or text == _EMPTY_LOCK:
        return LockedError(stack, _locks_in(text), secrets=secrets)
    if re.search(r"\.pulumi/.*: (no space left on device|dis[ck] quota exceeded)", text):
        hint = "free some space there, and run the same command again to finish"
        return SkyiacError("disk-full", f"the disk that holds the state of {stack} is full", hint)
    if text.startswith('write ".pulumi/meta.yaml"') and re.search("Denied|403", text):
        # The engine writes that file whenever it opens a backend that is empty, even to read.
        return SkyiacError(
            EMPTY_BACKEND, "the backend is empty, and your credentials may not write to it", "use ones that may"
        )
    if text.startswith("no stack named"):
        return SkyiacError("no-stack", f"there is no stack {stack}")
    if _TOO_NEW.search(text):
        hint = "install a later Pulumi, on PATH or named in SKYIAC_PULUMI"
        return SkyiacError("unsupported-engine", f"a newer Pulumi than this one wrote the state of {stack}", hint)
    if "incorrect passphrase" in text:
        return SkyiacError(
            "wrong-passphrase",
            f"wrong passphrase: the state of {stack} was encrypted with another",
            f"set {PASSPHRASE_VARIABLE} to the passphrase of whoever made it; {IF_LOST}",
        )
    if re.search("violates plan|not allowed by the plan|expected resource operations", text):
        # The engine's text quotes input values, those of stored secrets among them.
        return SkyiacError(
            "plan-violated", f"{stack} changed after the preview, so the engine stopped", "preview it again"
        )
    text = redact(text, secrets)
    if (endings := list(_PLUGIN_ERROR.finditer(text))) and all(_PLUGIN_ERROR.search(cause.text) for cause in causes):
        # A shortage starts a failover, which must not hide another resource's worse failure.
        worst = min(endings, key=lambda ending: ending["code"] in SHORTAGES)
        return SkyiacError(worst["code"], _PLUGIN_ERROR.sub("", text), worst["hint"])
    message, _, hint = re.sub(_CODE, "", text, flags=re.MULTILINE).partition("\nhelp: ")
    return SkyiacError("engine-failed", message, hint or None)


def _locks_in(text: str) -> list[LockInfo]:
    locks = [LockInfo(m["user"], m["host"], int(m["pid"]), m["since"]) for m in _LOCK.finditer(text)]
    count = _LOCK_COUNT.search(text)
    return locks if count and int(count[1]) == len(locks) else []


def redact(text: str, secrets: Iterable[str]) -> str:
    """Replaces each secret in `text`, but not in skyiac's markers: the secret `no` must not hide `no-capacity`."""
    spellings = {form for secret in secrets if secret for form in (secret, json.dumps(secret)[1:-1])}
    if not spellings:
        return text
    secret = "|".join(map(re.escape, sorted(spellings, key=len, reverse=True)))
    found = re.compile(rf"(?P<secret>{secret})|{_CODE}|\nhelp: |\[secret\]", re.MULTILINE)
    return found.sub(lambda match: "[secret]" if match["secret"] else match[0], text)
