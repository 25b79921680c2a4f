"""For the agent's code, when it runs in this process."""

from collections.abc import Iterator
from contextlib import contextmanager

from skyiac.errors import SkyiacError
from skyiac.runtime.wire import RefusalError


@contextmanager
def refusals_as_errors() -> Iterator[None]:
    try:
        yield
    except RefusalError as refusal:
        error = refusal.reply["error"]
        raise SkyiacError(str(error["code"]), str(refusal), error["hint"]) from None
