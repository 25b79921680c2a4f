"""One POST to a webhook, and when to try again. No result quotes the URL or the reply, which may repeat it."""

from __future__ import annotations

import base64
import re
import socket
import threading
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import NamedTuple
from urllib import request
from urllib.error import URLError
from urllib.parse import unquote, urlsplit

TIMEOUT = 10
_MAX_TRIES = 8
_MAX_UNANSWERED = 2
"""A request that got no reply may have arrived, so each further try risks a duplicate."""
_MAX_AGE = 900
_MAX_RETRY_AFTER = 300
_HURRIED_PAUSE = 1
_LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|::1")
_DISCORD = re.compile(r"(.+\.)?discord(app)?\.com")


class Failure(NamedTuple):
    reason: str
    is_temporary: bool = True
    retry_after: float = 0
    is_unanswered: bool = False


def pause_before_retry(failures: list[Failure], age: float, *, is_hurried: bool) -> float | None:
    """The seconds to wait after the last of a message's failures, or None to give up."""
    last, unanswered = failures[-1], sum(each.is_unanswered for each in failures)
    if not last.is_temporary or len(failures) >= _MAX_TRIES or unanswered >= _MAX_UNANSWERED or age > _MAX_AGE:
        return None
    backoff = _HURRIED_PAUSE if is_hurried else 2.0 ** (len(failures) - 1)
    return max(backoff, min(last.retry_after, _MAX_RETRY_AFTER))


def post(url: str, body: bytes, key: str, version: str) -> Failure | None:
    """Send `body`. A socket's timeout would not end a reply that trickles in, so the request has a thread."""
    results: list[Failure | None] = []
    thread = threading.Thread(target=lambda: results.append(_post(url, body, key, version)), daemon=True)
    thread.start()
    thread.join(TIMEOUT + 1)  # So that a failure to connect is told apart.
    return results[0] if results else Failure(f"no reply in {TIMEOUT} s", is_unanswered=True)


def _post(url: str, body: bytes, key: str, version: str) -> Failure | None:
    try:
        with _opener(url).open(_request(url, body, key, version), timeout=TIMEOUT) as reply:
            status, retry_after = reply.status, reply.headers.get("Retry-After", "")
    except Exception as error:
        return _failure(error)
    if 200 <= status < 300:
        return None
    return Failure(f"HTTP {status}", status in (408, 429) or status >= 500, _seconds(retry_after))


def _opener(url: str) -> request.OpenerDirector:
    """An opener that follows no redirect, which would turn the POST into a GET."""
    opener, parts = request.OpenerDirector(), urlsplit(url)
    opener.add_handler(request.ProxyHandler({} if _LOOPBACK.fullmatch(parts.hostname or "") else None))
    opener.add_handler(request.HTTPHandler())
    opener.add_handler(request.UnknownHandler())
    if hasattr(request, "HTTPSHandler"):
        opener.add_handler(request.HTTPSHandler())
    return opener


def _request(url: str, body: bytes, key: str, version: str) -> request.Request:
    parts = urlsplit(url)
    login, _, address = parts.netloc.rpartition("@")
    # Discord asks for this form, and may block any other.
    agent = f"DiscordBot (skyiac, {version})" if _DISCORD.fullmatch(parts.hostname or "") else f"skyiac/{version}"
    headers = {"Content-Type": "application/json", "User-Agent": agent, "Idempotency-Key": key}
    if login:
        pair = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}"
        headers["Authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
    return request.Request(parts._replace(netloc=address).geturl(), body, headers)


def _failure(error: Exception) -> Failure:
    cause = error.reason if isinstance(error, URLError) else error
    if isinstance(cause, socket.timeout):  # urllib wraps only what fails before the request is sent.
        is_sent = cause is error
        return Failure(f"no {'reply' if is_sent else 'connection'} in {TIMEOUT} s", is_unanswered=is_sent)
    if hasattr(cause, "verify_code"):
        return Failure("the head does not trust its certificate; are CA certificates installed there?", False)
    if isinstance(cause, OSError):
        return Failure(cause.strerror or "the connection failed")
    if isinstance(cause, str):
        return Failure("the head's Python cannot open this kind of URL", False)
    return Failure("the URL is not valid", False) if isinstance(cause, ValueError) else Failure("the reply is not HTTP")


def _seconds(retry_after: str) -> float:
    if re.fullmatch(r"\d+(\.\d+)?", retry_after.strip()):
        return float(retry_after)
    with suppress(TypeError, ValueError, OverflowError):
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    return 0
