"""What the review loop needs of GitHub or GitLab."""

import io
import os
import re
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import requests
from urllib3 import Retry

from skyiac.compiler.environments import NAME
from skyiac.deploy.saved_plans.saved_plan import MOST_BYTES
from skyiac.errors import SkyiacError

_TIMEOUT = 60
_RETRY = Retry(total=4, backoff_factor=1, status_forcelist=(429, 500, 502, 503, 504), raise_on_status=False)
"""It repeats no POST, which could make a second comment."""


class PullRequest(NamedTuple):
    number: int
    base: str
    """The commit of the base branch that the checkout has merged."""
    is_fork: bool


class Forge(ABC):
    how_to_approve: str

    @abstractmethod
    def pull_request(self) -> PullRequest:
        """Returns the one under review, whose merge with its base is then checked out."""

    @abstractmethod
    def merged_request(self, run: str | None) -> int | None:
        """Returns the pull request whose merge started this run, or the one that is named."""

    @abstractmethod
    def reviewed_plans(self, number: int) -> bytes | None:
        """Returns the zip of the last review that passed, of the pull request's last commit."""

    @abstractmethod
    def approved_plans(self, run: str) -> bytes | None:
        """Returns the zip that a run of the main branch left for approval. Raises unless a person gave that."""

    @abstractmethod
    def comment(self, number: int, text: str, *, replaces: str | None = None) -> None:
        """Posts a comment, in place of our own that starts with `replaces`."""

    @abstractmethod
    def ask_for_approval(self) -> int:
        """Returns the exit code of a run that leaves plans for approval."""

    def summarise(self, text: str) -> None:
        """Shows Markdown on the run's page, if it has a place for that."""
        return


class Api:
    def __init__(self, url: str, token: str, needs: str) -> None:
        self._url, self._needs = url, needs
        self._session = requests.Session()
        self._session.headers["Authorization"] = f"Bearer {token}"  # Dropped at a redirect to another host.
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, requests.adapters.HTTPAdapter(max_retries=_RETRY))

    def get(self, path: str, **query: object) -> Any:
        return self.call("GET", path, params=query).json()

    def pages(self, path: str, key: str | None = None, **query: object) -> Iterator[Any]:
        """Yields the items of a list, or of the list under `key`."""
        reply = self.call("GET", path, params={**query, "per_page": 100})
        while True:
            yield from reply.json()[key] if key else reply.json()
            if "next" not in reply.links:
                return
            reply = self.call("GET", path, params=reply.links["next"]["url"].partition("?")[2])

    def call(self, method: str, path: str, **options: Any) -> requests.Response:
        try:
            reply = self._session.request(method, self._url + path, timeout=_TIMEOUT, **options)
        except requests.RequestException as error:
            message = f"{self._url} cannot be reached: {type(error).__name__}"
            raise SkyiacError("forge-error", message, "run the job again") from None
        if not reply.ok:
            hint = self._needs if reply.status_code < 500 else "run the job again"
            raise SkyiacError("forge-error", f"{method} {path} gave {reply.status_code} {reply.reason}", hint)
        return reply


def variable(name: str) -> str:
    if not os.environ.get(name):
        raise SkyiacError("unset-env", f"{name} is not set", "`skyiac init --reviewed` writes a workflow that has it")
    return os.environ[name]


def unpack_plans(archive: bytes, directory: Path) -> dict[str, Path]:
    """Returns the plan of each environment. Any other file of the zip is left out."""
    plans = {}
    try:
        with zipfile.ZipFile(io.BytesIO(archive)) as files:
            for member in files.infolist():
                found = re.fullmatch(rf"(?:.*/)?({NAME})\.json", member.filename)
                if found and member.file_size <= MOST_BYTES:
                    plans[found[1]] = directory / f"{found[1]}.json"
                    plans[found[1]].write_bytes(files.read(member))
    except zipfile.BadZipFile:
        raise SkyiacError("forge-error", "the saved plans did not arrive whole", "run the job again") from None
    return plans
