"""Calls the plugin's resources directly, as the engine would."""

from contextlib import contextmanager
from pathlib import Path

import pytest

from skyiac.errors import SkyiacError
from skyiac.provider.resource import Context


def resource(kind, notices=None):
    return kind(Context(Path(), lambda _: None, ([] if notices is None else notices).append))


@contextmanager
def refused(code, match=None):
    with pytest.raises(SkyiacError, match=match) as caught:
        yield
    assert caught.value.code == code, caught.value
