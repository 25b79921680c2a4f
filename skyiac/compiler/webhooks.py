"""A job's webhook. Its URL is a secret by its place, whatever it looks like."""

import re

NOTIFY_URL = "SKYIAC_NOTIFY_URL"
"""The secret that carries the URL to the agent."""
EVENTS = ("started", "recovering", "succeeded", "failed", "cancelled")
DEFAULT_EVENTS = ("succeeded", "failed")
URL_HINT = "copy the whole URL from the service, with no spaces or other characters than ASCII"

NOTIFY_KEY = r"""(?i:\bnotif\w{0,10}(?:\.\w{1,10})?["']?[ \t]{0,80}[:=])"""  # Also when it is misspelt.

URL_FORM = r"https?://(?:[^\s/@?#]+@)?(?:[\w-]+(?:\.[\w-]+)*\.?|\[[0-9a-fA-F:.]+\])(?::[0-9]{1,5})?(?:[/?][!-~]*)?"
_SECRET_PART = r"""(?:\burl["']?[ \t]{0,80}[:=][ \t]{0,80}|://)(\S+)"""


def is_url(text: str) -> bool:
    return re.fullmatch(URL_FORM, text, re.ASCII) is not None


def mask_urls(text: str) -> str:
    """Return text from below a `notify` key, with a `*` for each character that may be of its URL."""

    def mask(found: re.Match[str]) -> str:
        length = len(found[1].rstrip(",}"))
        return found[0].removesuffix(found[1]) + "*" * length + found[1][length:]

    return re.sub(_SECRET_PART, mask, text)


def mask_after_key(line: str) -> str:
    """Return a line with any URL masked that follows a `notify` key."""
    found = re.search(NOTIFY_KEY, line) if "otif" in line else None
    return line[: found.start()] + mask_urls(line[found.start() :]) if found else line
