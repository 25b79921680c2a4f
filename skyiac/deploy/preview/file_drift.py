"""Compares files with their stacks, and the stacks with the world."""

from collections.abc import Callable
from typing import NamedTuple

from skyiac.compiler.overrides import Overrides
from skyiac.deploy.changes import Change
from skyiac.deploy.preview.draft import Request
from skyiac.deploy.preview.environments import environments_of, how_to_end
from skyiac.deploy.preview.proposal import propose
from skyiac.engine.urns import ROOT
from skyiac.loader.config import load_config
from skyiac.state.context import OperationContext


class Drift(NamedTuple):
    changes: list[Change]
    """What would make the stacks as they should be."""
    compared: int


def drift_from(path: str, overrides: Overrides, context: OperationContext) -> Drift:
    with propose(Request(path, overrides=overrides, compares_all=True), context, to_apply=False) as proposal:
        preview = proposal.preview
    orphans = [_deletion(each.name, f"no file names it, as {each.file} did") for each in preview.orphans]
    return Drift([*preview.changes, *orphans], len(preview.stacks) + len(orphans))


def drift_everywhere(path: str, flags_in: Callable[[str], Overrides], context: OperationContext) -> Drift:
    """Compares a directory in each of its environments."""
    found = environments_of(path, load_config(context.directory / path, cwd=context.directory), context)
    parts = [drift_from(path, flags_in(name), context) for name in found.names]
    for name, stacks in found.abandoned.items():
        reason = f"the config has no environment {name}; {how_to_end(name)}"
        parts.append(Drift([_deletion(stack, reason) for stack in stacks], len(stacks)))
    return Drift([change for part in parts for change in part.changes], sum(part.compared for part in parts))


def _deletion(stack: str, reason: str) -> Change:
    return Change(stack, "delete", ROOT, stack, (reason,))
