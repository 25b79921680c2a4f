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
from skyiac.state.context import OperationContext
from skyiac.state.git import query_git


def apply_merge(
    path: str, archive: bytes | None, commit: str, plans: Path | None, wait: float, context: OperationContext
) -> list[Outcome]:
    """Applies the plans in `archive`, and leaves new ones in `plans`. With none, those in `archive` are approved.

    The checkout is the branch's newest commit, so that a late run cannot undo a later one's work.
    """
    applier, is_approved = Applier(path, context, wait), plans is None
    try:
        config = load_config(context.directory / path, cwd=context.directory)
        names = environments_of(path, config, context).names
    except SkyiacError as error:
        return [Outcome(DEFAULT, errors=(error,))]
    with TemporaryDirectory() as scratch:
        given = unpack_plans(archive, Path(scratch)) if archive else {}
        outcomes = [applier.apply(name, given.get(name), is_approved=is_approved) for name in names]
        if not is_approved and query_git(context.directory, "rev-parse", "HEAD") != commit:
            return outcomes  # The run of the newer commit sees to the rest.
        with collected_in(plans or Path(scratch)) as saved:
            return [applier.with_what_is_left(outcome, saved) for outcome in outcomes]
