"""A preview as a comment for a pull request.

Whatever comes from a task stands in a code span on one line, where Markdown, HTML and mentions mean nothing.
The values of flags and env files are left out.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain

from skyiac.cli.previews import cost_change, kind_of, money, of_resources, tally, total_cost
from skyiac.deploy.changes import Change, Preview, StackPreview
from skyiac.deploy.limits.wording import describe, name_of
from skyiac.lifecycle.limits import LimitTotal
from skyiac.text import printable

MOST_BYTES = 60_000
"""The size limit of a comment. GitHub takes 65,536 characters, and a workflow may add some."""
_LONGEST_SPAN = 300
_MOST_REASONS = 10
_CUT = "\n**The rest is cut to fit a comment.** `skyiac preview` shows everything.\n"


def render_markdown(preview: Preview) -> str:
    return fitted(chain(("## skyiac preview", ""), preview_lines(preview)), MOST_BYTES)


def fitted(lines: Iterator[str], most_bytes: int) -> str:
    """Returns as many of the lines as fit. The others are not made, since redaction is slow."""
    kept: list[str] = []
    bytes_left = most_bytes - len(_CUT) - 20
    for line in lines:
        bytes_left -= len(line.encode()) + 1
        if bytes_left < 0:
            return "\n".join([*kept, _CUT])
        kept.append(line)
    return "\n".join(kept) + "\n"


def code_span(text: str) -> str:
    text = printable(text if len(text) <= _LONGEST_SPAN else text[:_LONGEST_SPAN] + "…")
    # Also safe where a tool that reads the comment knows no code spans.
    return (
        "`"
        + re.sub("[`<>\u2028\u2029]", lambda found: {"`": "'", "<": "\u2039", ">": "\u203a"}.get(found[0], " "), text)
        + "`"
    )


def preview_lines(preview: Preview, how_to_lose: str | None = None) -> Iterator[str]:
    """Totals and losses come first, so that truncation drops what matters least."""

    def code(text: str) -> str:
        return code_span(preview.redact(text))

    yield f"**{tally(preview.changes)}.** Cost: {total_cost(preview)}."
    if losses := [change for change in preview.changes if change.loss]:
        yield from ("", "> [!CAUTION]", f"> Data would be lost by {len(losses)} of the changes.")
        for change in losses:
            flag = how_to_lose or code(f"--allow-loss {change.stack}")
            yield f"> - To {change.op} {code(change.name)} loses {change.loss}. It needs {flag}."
    if preview.limits:
        yield from _limit_lines(preview.limits, code)
    shown = [stack for stack in preview.stacks if stack.changes or stack.notes]
    if preview.orphans:
        yield from ("", "### Orphans", "")
        yield from (f"- {orphan.kind} {code(orphan.name)}: {code(orphan.hint)}" for orphan in preview.orphans)
    for stack in shown:
        yield from _stack_lines(stack, code)
    if unchanged := len(preview.stacks) - len(shown):
        yield from ("", f"Unchanged stacks: {unchanged}.")
    if preview.diagnostics:
        yield from ("", "### Warnings and notes", "")
        yield from (f"- {found.severity}: {code(f'{found.span}: {found.message}')}" for found in preview.diagnostics)


def _limit_lines(totals: Sequence[LimitTotal], code: Callable[[str], str]) -> Iterator[str]:
    if any(total.refuses for total in totals):
        yield from ("", "> [!WARNING]", "> A limit does not allow this change now, so `up` would refuse it.")
    yield from ("", "### Limits", "")
    for total in totals:
        yield f"- {code(name_of(total))}: {code(describe(total))}" + ", which **refuses this change**" * total.refuses


def _stack_lines(stack: StackPreview, code: Callable[[str], str]) -> Iterator[str]:
    yield from ("", f"### {stack.noun.capitalize()} {code(stack.name)}", "")
    cap = "" if stack.max_hourly is None else f"; policy allows {money(stack.max_hourly)}"
    yield from (f"{code(stack.summary)}. Cost: {cost_change(stack.hourly_before, stack.hourly_after)}{cap}.", "")
    for change in of_resources(stack.changes):
        yield from _change_lines(change, code)
    if stack.changes:
        for label, items in (("Secrets", stack.secrets), ("Uploads", stack.uploads), ("Open ports", stack.exposure)):
            yield from [f"- {label}: {', '.join(map(code, items))}"] if items else ()
    yield from (f"- Note: {code(note)}" for note in stack.notes)
    yield from (f"- Fallback {rank}: {code(fallback)}" for rank, fallback in enumerate(stack.fallbacks, 1))


def _change_lines(change: Change, code: Callable[[str], str]) -> Iterator[str]:
    yield f"- **{change.op}** {kind_of(change)} {code(change.name)}" + (
        f", which **loses {change.loss}**" if change.loss else ""
    )
    yield from (f"  - {code(reason)}" for reason in change.reasons[:_MOST_REASONS])
    if len(change.reasons) > _MOST_REASONS:
        yield f"  - and {len(change.reasons) - _MOST_REASONS} more"
