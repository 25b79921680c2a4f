"""Converts the errors of agent code that runs in this process to `SkyiacError`."""

from collections.abc import Iterator
from contextlib import contextmanager

from skyiac.errors import SkyiacError
from skyiac.runtime.wire import AgentError


@contextmanager
def refusals_as_errors() -> Iterator[None]:
    try:
        yield
    except AgentError as failure:
        error = failure.reply["error"]
        raise SkyiacError(str(error["code"]), str(failure), error["hint"]) from None
