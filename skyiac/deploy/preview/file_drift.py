"""Compares files with their stacks, and the stacks with the world."""

from dataclasses import replace

from skyiac.compiler.environments import SEPARATOR
from skyiac.compiler.overrides import Overrides
from skyiac.deploy.changes import Change
from skyiac.deploy.preview.draft import Request
from skyiac.deploy.preview.environments import environments_of
from skyiac.deploy.preview.proposal import propose
from skyiac.engine.urns import ROOT
from skyiac.errors import SkyiacError
from skyiac.loader.config import load_config
from skyiac.state.context import OperationContext


def drift_from(path: str, overrides: Overrides, context: OperationContext, *, in_all: bool) -> tuple[list[Change], int]:
    """Returns what would make the stacks as the files say, and how many were compared.

    With `in_all`, it covers every environment of a directory.
    """
    is_directory, changes, count = (context.directory / path).is_dir(), [], 0
    names: list[str | None] = [overrides.environment]
    if in_all:
        if not is_directory or overrides.environment:
            raise SkyiacError("usage", "--all-environments takes a directory, and no --environment")
        found = environments_of(path, load_config(context.directory / path, cwd=context.directory), context)
        names = [*found.names]
        for name, stacks in found.abandoned.items():
            reason = (
                f"the config has no environment {name} any more; `skyiac down '{name}{SEPARATOR}*'` ends its clusters"
            )
            changes += [Change(stack, "delete", ROOT, stack, (reason,)) for stack in stacks]
    count = len(changes)
    for each in names:
        request = Request(path, overrides=replace(overrides, environment=each), compares_all=True)
        with propose(request, context, to_apply=False) as proposal:
            preview = proposal.preview
        changes += preview.changes
        changes += [
            Change(one.name, "delete", ROOT, one.name, (f"no file names it, as {one.file} did",))
            for one in preview.orphans
        ]
        count += len(preview.stacks) + len(preview.orphans)
    return changes, count
