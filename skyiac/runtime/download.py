"""Fetches an http or https URL."""

from __future__ import annotations

import base64
import http.client
import os
import shutil
import time
import urllib.error
import urllib.request
from urllib.parse import quote, unquote, urlsplit

from skyiac.runtime.directory import remove
from skyiac.runtime.wire import AgentError


def split_login(url: str) -> tuple[str, tuple[str, str] | None]:
    """An http or https URL without its credentials, and the user and password."""
    parts = urlsplit(url)
    login, _, host = parts.netloc.rpartition("@")
    if parts.scheme not in ("http", "https") or not login:
        return url, None
    user, _, password = login.partition(":")
    return parts._replace(netloc=host).geturl(), (unquote(user), unquote(password))


def download(url: str, path: str, *, backup: str | None = None, tries: int = 3, timeout: float = 60) -> None:
    """Download `url` to `path` atomically. With `backup`, the previous file is renamed to that."""
    url, login = split_login(url)
    request = urllib.request.Request(quote(url, safe="%/:=&?~#+!$,;'@()*[]"), headers={"User-Agent": "skyiac"})
    if login:
        request.add_unredirected_header("Authorization", f"Basic {base64.b64encode(':'.join(login).encode()).decode()}")
    os.makedirs(os.path.dirname(path), exist_ok=True)
    scratch = os.path.join(os.path.dirname(path), ".skyiac-partial-download")
    for attempt in range(1, tries + 1):
        try:
            with urllib.request.urlopen(request, timeout=timeout) as response, open(scratch, "wb") as file:
                shutil.copyfileobj(response, file, 1 << 20)
                if response.length:
                    raise ConnectionError("the connection ended early")
            if backup:
                os.rename(path, backup)
            os.replace(scratch, path)
            return
        except (OSError, ValueError, http.client.HTTPException) as error:
            remove(scratch)
            is_final = isinstance(error, urllib.error.HTTPError) and error.code < 500 and error.code != 429
            if is_final or attempt == tries:
                output = error.reason if type(error) is urllib.error.URLError else error
                message = f"cannot download {url.partition('?')[0]}: {output}"
                raise AgentError("download-failed", message, "check the URL, and that the node can reach it") from None
            time.sleep(attempt / 2)
