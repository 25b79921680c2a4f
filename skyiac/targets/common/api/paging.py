"""Pagination for every cloud's API client."""

from collections.abc import Callable, Iterator
from typing import TypeVar

from skyiac.errors import SkyiacError

PageT = TypeVar("PageT")


def pages(fetch: Callable[[str | None], tuple[PageT, str | None]], incomplete: SkyiacError) -> Iterator[PageT]:
    """Yields every page of a list. `fetch` takes a page's token, None at first, and returns it and the next token.

    Only a missing token ends the list: an empty page need not be the last. A token that comes twice raises
    `incomplete`, since a partial list would make resources look deleted.
    """
    token: str | None = None
    seen: set[str] = set()
    while True:
        page, token = fetch(token)
        if token in seen:
            raise incomplete
        yield page
        if not token:
            return
        seen.add(token)
