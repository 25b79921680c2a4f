"""Previews a directory in one environment, with the secrets that CI gives as variables of `NAME=value` lines."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from skyiac.compiler.overrides import Overrides
from skyiac.deploy.changes import Preview
from skyiac.deploy.preview.draft import Request
from skyiac.deploy.preview.proposal import Proposal, propose
from skyiac.deploy.preview.redaction import redactions_for
from skyiac.loader.env_files import secrets_in
from skyiac.state.context import OperationContext

_VARIABLE = "SKYIAC_SECRETS"


def flags_in(environment: str) -> Overrides:
    """The secrets of `SKYIAC_SECRETS_PROD` go over those of `SKYIAC_SECRETS` in `prod`."""
    secrets: dict[str, str | None] = {}
    for name in (_VARIABLE, f"{_VARIABLE}_{environment.upper().replace('-', '_')}"):
        secrets |= secrets_in(os.environ.get(name, ""), name)
    return Overrides(secrets=secrets, environment=environment)


@contextmanager
def previewed(path: str, environment: str, context: OperationContext) -> Iterator[tuple[Proposal, Preview]]:
    """Yields what `up --prune` would do, and its preview for publishing."""
    with propose(Request(path, overrides=flags_in(environment), prune=True), context, to_apply=False) as proposal:
        yield proposal, replace(proposal.preview, _redactions=redactions_for(proposal))
