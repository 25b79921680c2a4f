"""The tasks' secrets, which CI gives as variables that hold `NAME=value` lines."""

import os

from skyiac.compiler.overrides import Overrides
from skyiac.loader.env_files import secrets_in

_VARIABLE = "SKYIAC_SECRETS"


def overrides_for(environment: str) -> Overrides:
    """The secrets of `SKYIAC_SECRETS_PROD` go over those of `SKYIAC_SECRETS` in `prod`."""
    secrets: dict[str, str | None] = {}
    for name in (_VARIABLE, f"{_VARIABLE}_{environment.upper().replace('-', '_')}"):
        secrets |= secrets_in(os.environ.get(name, ""), name)
    return Overrides(secrets=secrets, environment=environment)
