"""Previews a pull request in every environment, and saves the plans."""

from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from skyiac.ci.base_branch import BaseBranch
from skyiac.ci.forge import PullRequest
from skyiac.ci.plan_files import collected_in
from skyiac.ci.planning import previewed
from skyiac.compiler.environments import DEFAULT
from skyiac.compiler.overrides import Overrides
from skyiac.deploy.changes import Preview
from skyiac.deploy.limits.wording import OverLimitError
from skyiac.deploy.preview.environments import Environments, environments_of
from skyiac.deploy.preview.sources import Compilation, compile_path
from skyiac.deploy.saved_plans.save import save_plan
from skyiac.errors import SkyiacError
from skyiac.loader.config import load_config
from skyiac.state.context import OperationContext


@dataclass(frozen=True)
class Review:
    """That of one environment."""

    environment: str
    preview: Preview | None = None
    compiled: Compilation | None = None
    """In place of the preview for a fork, which gets no credentials."""
    error: SkyiacError | None = None
    rule_changes: tuple[str, ...] = ()
    abandoned: tuple[str, ...] = ()
    """Its stacks, if the config does not have the environment."""


def review(path: str, request: PullRequest, plans: Path, context: OperationContext) -> list[Review]:
    directory = context.directory
    with TemporaryDirectory() as scratch, collected_in(plans) as saved:
        try:
            base = BaseBranch(request.base, path, directory, Path(scratch))
            config = load_config(directory / path, cwd=directory)
            if request.is_fork:
                found = Environments(list(config.environments) or [DEFAULT], {})
            else:
                base.require_same_backend(config)
                found = environments_of(path, config, context)
        except SkyiacError as error:
            return [Review(DEFAULT, error=error)]
        reviews = [_review(path, name, base, None if request.is_fork else saved, context) for name in found.names]
    return reviews + [Review(name, abandoned=tuple(stacks)) for name, stacks in found.abandoned.items()]


def _review(path: str, environment: str, base: BaseBranch, saved: Path | None, context: OperationContext) -> Review:
    directory, result = context.directory, Review(environment)
    try:
        config = load_config(directory / path, cwd=directory, environment=environment)
        result = replace(result, rule_changes=tuple(base.rule_changes(config, environment)))
        if saved is None:
            return replace(result, compiled=compile_path(path, None, Overrides(environment=environment), directory))
        with previewed(path, environment, context) as (proposal, preview):
            result = replace(result, preview=preview)
            if refusing := [total for total in proposal.limits if total.refuses]:
                raise OverLimitError(refusing)
            base.require_allowed(proposal, environment)
            save_plan(proposal, Overrides(environment=environment), saved / f"{environment}.json")
    except SkyiacError as error:
        context.interrupt.check()
        return replace(result, error=error)
    return result
