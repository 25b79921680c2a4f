"""The comments on a pull request: its review, and what its merge applied."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from skyiac.ci.apply import Outcome
from skyiac.ci.review import Review
from skyiac.cli.markdown import MOST_BYTES, code_span, fitted, preview_lines
from skyiac.cli.previews import cost_change, money, of_resources, tally, total_cost
from skyiac.compiler.credentials import mask_credentials
from skyiac.compiler.diagnostics import InvalidInputError
from skyiac.deploy.changes import Preview, total
from skyiac.deploy.preview.environments import how_to_end
from skyiac.errors import SkyiacError

_MOST_ERRORS = 20


def review_marker(path: str) -> str:
    """Returns the invisible start of the comment, by which the next run finds it."""
    return f"<!-- skyiac review {path.encode().hex()} -->"


def render_review(path: str, reviews: Sequence[Review]) -> str:
    lines = [review_marker(path), "## skyiac preview", ""]
    if len(reviews) > 1:
        lines += ["| Environment | Changes | Cost |", "|---|---|---|", *map(_row, reviews)]
        if all(previews := [each.preview for each in reviews]):
            costs = [(each.hourly_before, each.hourly_after) for each in previews if each]
            lines.append(f"| All | | {cost_change(*map(total, zip(*costs, strict=True)))} |")
    return _with_sections(lines, [(each.environment, partial(_review_lines, each)) for each in reviews])


def render_outcomes(outcomes: Sequence[Outcome], next_step: str) -> str:
    lines = ["## skyiac apply", ""]
    if any(each.left for each in outcomes):
        lines += [
            "> [!IMPORTANT]",
            f"> The stacks differ from the main branch. Read the changes below, then {next_step}.",
        ]
    return _with_sections(lines, [(each.environment, partial(_outcome_lines, each)) for each in outcomes])


def _with_sections(head: list[str], sections: Sequence[tuple[str, Callable[[], Iterator[str]]]]) -> str:
    """Each environment gets a share of the comment, so that a long one cannot hide another's losses."""
    text = "\n".join(head) + "\n"
    for index, (environment, lines) in enumerate(sections):
        text += f"\n## {environment}\n\n" * (len(sections) > 1)
        text += fitted(lines(), (MOST_BYTES - len(text.encode())) // (len(sections) - index))
    return text


def _row(review: Review) -> str:
    if review.abandoned or review.error:
        changes = "**Not in the config**" if review.abandoned else "**Failed**"
    elif review.preview:
        changes = tally(review.preview.changes) + ", **loses data**" * any(each.loss for each in review.preview.changes)
    else:
        changes = "Compiled only"
    cost = total_cost(review.preview) if review.preview else money(review.compiled.hourly) if review.compiled else ""
    return f"| {review.environment} | {changes} | {cost} |"


def _review_lines(review: Review) -> Iterator[str]:
    if review.error:
        yield from _error_lines(review.error)
    yield from _abandoned_lines(review.environment, review.abandoned)
    if review.rule_changes:
        yield from ("> [!WARNING]", "> This changes the policy.")
        yield from (*(f"> - {code_span(change)}" for change in review.rule_changes), "")
    if review.compiled:
        yield f"A fork gets no credentials, so its files were only compiled. Cost: {money(review.compiled.hourly)}."
        yield ""
        yield from (
            f"- {code_span(plan.name)} on {code_span(plan.placement.infra)}: {money(plan.cost.hourly)}"
            for plan in review.compiled.plans
        )
    if review.preview:
        yield from preview_lines(review.preview, how_to_lose="an approval after the merge")


def _outcome_lines(outcome: Outcome) -> Iterator[str]:
    for error in outcome.errors:
        yield from _error_lines(error)
    yield from _abandoned_lines(outcome.environment, outcome.abandoned)
    if outcome.refusal:
        yield from (f"The saved plan was not applied: {code_span(outcome.refusal)}", "")
    if outcome.applied and outcome.applied.changes:
        yield from _applied_lines(outcome.applied)
    elif not (outcome.errors or outcome.left or outcome.abandoned):
        yield "Nothing was to be applied."
    for job in outcome.jobs:
        what = f"Job {job.id} of {code_span(job.cluster)}" if job.id else code_span(job.cluster)
        details = f": {code_span(mask_credentials(job.details))}" if job.details else ""
        yield f"- {what} is **{job.status}**{details}" if job.has_failed else f"- {what} is {job.status}{details}"
    yield from (f"- Service {code_span(name)} is ready at {code_span(url)}" for name, url in outcome.endpoints.items())
    if outcome.left:
        yield from ("", "### Not applied yet", "")
        yield from preview_lines(outcome.left, how_to_lose="your approval")


def _abandoned_lines(environment: str, stacks: Sequence[str]) -> Iterator[str]:
    if stacks:
        yield f"The config does not have this environment, whose stacks are {', '.join(map(code_span, stacks))}."
        yield f"They may bill: {how_to_end(environment)}."


def _applied_lines(applied: Preview) -> Iterator[str]:
    yield from (f"**Applied.** Cost: {total_cost(applied)}.", "")
    for stack in (stack for stack in applied.stacks if stack.changes):
        done = ", ".join(f"{change.op}d {code_span(change.name)}" for change in of_resources(stack.changes))
        yield f"- {stack.noun.capitalize()} {code_span(stack.name)}: {done}"


def _error_lines(error: SkyiacError) -> Iterator[str]:
    problems = [(error.message, error.hint)]
    if isinstance(error, InvalidInputError):
        problems = [
            (f"{each.span}: {each.message}", each.hint) for each in error.diagnostics if each.severity == "error"
        ]
    yield "> [!CAUTION]"
    for message, hint in problems[:_MOST_ERRORS]:
        yield from (f"> - {code_span(mask_credentials(line))}" for line in message.splitlines())
        yield from [f">   - {code_span(mask_credentials(hint))}"] if hint else ()
    yield ""
