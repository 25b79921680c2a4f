"""`ci review`, `ci apply` and `ci drift`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from skyiac.cli.output import ExitCode, Format, warn
from skyiac.errors import SkyiacError

if TYPE_CHECKING:
    from skyiac.ci.forge import Forge

ci_app = typer.Typer(help="The steps of a GitHub or GitLab workflow.", rich_markup_mode=None)

Directory = Annotated[str, typer.Argument(metavar="DIR", help="The directory of task and volume files.")]
PlansOption = Annotated[
    Path, typer.Option("--plans", metavar="DIR", help="Where to leave plans, for the workflow to keep.")
]
_PLANS = Path("skyiac-plans")


@ci_app.command()
def review(path: Directory, plans: PlansOption = _PLANS) -> int:
    """Preview a pull request in every environment, save the plans, and post one comment."""
    from skyiac.ci.review import review as review_request
    from skyiac.cli.comments import render_review, review_marker
    from skyiac.cli.progress import Display

    forge = _forge(path)
    request = forge.pull_request()
    reviews = review_request(path, request, plans, Display().context)
    _show(
        forge, text := _relative(render_review(path, reviews)), errors := [each.error for each in reviews if each.error]
    )
    if not request.is_fork:  # A fork's token may not comment.
        forge.comment(request.number, text, replaces=review_marker(path))
    return ExitCode.FAILED if errors else ExitCode.OK


@ci_app.command()
def apply(
    path: Directory,
    plans: PlansOption = _PLANS,
    approved: Annotated[
        int | None, typer.Option(metavar="RUN", min=1, help="Apply the plans that this run left for approval.")
    ] = None,
    wait: Annotated[int, typer.Option(metavar="MINUTES", min=0, help="How long to wait for a job's setup.")] = 15,
) -> int:
    """Apply the plans that were reviewed, and leave whatever else the main branch needs for approval."""
    from skyiac.ci.apply import Applier
    from skyiac.ci.merge import apply_merge
    from skyiac.cli.comments import render_outcomes
    from skyiac.cli.progress import Display

    forge, run, display = _forge(path), str(approved) if approved else None, Display()
    number = forge.merged_request(run)
    archive = forge.approved_plans(run) if run else forge.reviewed_plans(number) if number else None
    with display.working("Applying"):
        outcomes = apply_merge(Applier(path, display.context, wait * 60), archive, plans, is_approved=bool(run))
    is_left = any(each.left for each in outcomes)
    next_step = "run the workflow again, and approve its new plans" if run else forge.how_to_approve
    text = _relative(render_outcomes(outcomes, next_step))
    _show(forge, text, [error for each in outcomes for error in each.errors])
    status = ExitCode.OK if not is_left else ExitCode.FAILED if run else forge.ask_for_approval()
    if number and any(each.is_worth_telling for each in outcomes):
        forge.comment(number, text)
    return ExitCode.FAILED if any(each.has_failed for each in outcomes) else status


@ci_app.command()
def drift(path: Directory) -> int:
    """As `skyiac drift DIR`, in every environment and with CI's secrets."""
    from skyiac.ci.planning import flags_in
    from skyiac.cli.commands.drift import report_drift
    from skyiac.cli.progress import Display
    from skyiac.deploy.preview.file_drift import drift_everywhere

    _ensure_directory(path)
    return report_drift(drift_everywhere(path, flags_in, Display().context), Format.TEXT)


def _ensure_directory(path: str) -> None:
    """Git drops a directory with its last file, whose stack is still to be pruned."""
    if os.path.isfile(path):
        raise SkyiacError("usage", f"{path} is not a directory", "name the directory of task and volume files")
    if not os.path.exists(path):
        warn(f"{path} does not exist, and counts as empty")
        os.makedirs(path)


def _forge(path: str) -> "Forge":
    from skyiac.ci.github import GitHub
    from skyiac.ci.gitlab import GitLab

    _ensure_directory(path)
    if os.environ.get("GITHUB_ACTIONS"):
        return GitHub(Path.cwd())
    if os.environ.get("GITLAB_CI"):
        return GitLab(Path.cwd())
    hint = "elsewhere, use `skyiac preview --save-plan` and `skyiac up --plan`"
    raise SkyiacError("usage", "`skyiac ci` runs in GitHub Actions or GitLab CI", hint)


def _show(forge: "Forge", text: str, errors: list[SkyiacError]) -> None:
    from skyiac.cli.diagnostics import annotation
    from skyiac.compiler.diagnostics import InvalidInputError

    print(text)
    forge.summarise(text)
    if os.environ.get("GITHUB_ACTIONS"):
        found = (each for error in errors if isinstance(error, InvalidInputError) for each in error.diagnostics)
        print(_relative("\n".join(map(annotation, dict.fromkeys(found)))))


def _relative(text: str) -> str:
    """Config files are named by their whole path, which on a runner means nothing to a reader."""
    return text.replace(f"{Path.cwd()}/", "")
