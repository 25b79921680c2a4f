"""Brings every environment in line with the main branch."""

from pathlib import Path
from tempfile import TemporaryDirectory

from skyiac.ci.apply import Applier, Outcome
from skyiac.ci.forge import unpack_plans
from skyiac.ci.plan_files import collected_in
from skyiac.compiler.environments import DEFAULT
from skyiac.deploy.preview.environments import environments_of
from skyiac.errors import SkyiacError
from skyiac.loader.config import load_config


def apply_merge(applier: Applier, archive: bytes | None, plans: Path, *, is_approved: bool) -> list[Outcome]:
    """Applies the plans in `archive`, and leaves new ones in `plans`.

    The checkout is the branch's newest commit, so that a late run cannot undo a later one's work.
    """
    path, directory = applier.path, applier.context.directory
    try:
        found = environments_of(path, load_config(directory / path, cwd=directory), applier.context)
    except SkyiacError as error:
        return [Outcome(DEFAULT, errors=(error,))]
    with TemporaryDirectory() as scratch:
        given = unpack_plans(archive, Path(scratch)) if archive else {}
        outcomes = [applier.apply(name, given.get(name), is_approved=is_approved) for name in found.names]
        # An approval that was given must not come to cover newer plans.
        with collected_in(Path(scratch) if is_approved else plans) as saved:
            outcomes = [applier.reconcile(outcome, saved) for outcome in outcomes]
    return outcomes + [Outcome(name, abandoned=tuple(stacks)) for name, stacks in found.abandoned.items()]
