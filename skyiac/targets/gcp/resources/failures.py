"""Puts a failure of Google's provider in the user's terms."""

from skyiac.components.targets import ShortageError
from skyiac.errors import SkyiacError
from skyiac.targets.gcp.api.failures import classify


def explain(error: SkyiacError) -> SkyiacError:
    if (known := classify(error.message)) is None:
        return error
    code, message, hint, scope = known
    return ShortageError(code, message, hint, scope) if scope else SkyiacError(code, message, hint)
