"""A preview, for a terminal."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, TextIO

from skyiac.cli.output import Style, styled
from skyiac.text import printable
from skyiac.tokens import CLUSTER, VOLUME

if TYPE_CHECKING:
    from skyiac.deploy.changes import Change, Preview, StackPreview

SIGNS = {"create": "+", "update": "~", "replace": "±", "delete": "-"}
_COLOURS: dict[str, Style] = {"create": "green", "update": "yellow", "replace": "red", "delete": "red"}


def money(hourly: float | None) -> str:
    if hourly is None:
        return "unknown"
    return f"${hourly:.4f}/h" if 0 < hourly < 0.1 else f"${hourly:,.2f}/h"


def cost_change(before: float | None, after: float | None) -> str:
    return (
        f"{money(after)}, as before" if before == after and after is not None else f"{money(before)} → {money(after)}"
    )


def total_cost(preview: "Preview") -> str:
    text, most = cost_change(preview.hourly_before, preview.hourly_after), preview.max_hourly_after
    if most == preview.hourly_after:
        return text
    return f"{text}, and {'an unknown cost' if most is None else f'up to {money(most)}'} at the maximum"


def of_resources(changes: Sequence["Change"]) -> list["Change"]:
    """Returns the changes without the component's own, which is the stack's heading, unless that loses data."""
    return [change for change in changes if change.type not in (CLUSTER, VOLUME) or change.loss]


def tally(changes: Sequence["Change"]) -> str:
    counts = Counter(change.op for change in of_resources(changes))
    return (
        ", ".join(f"{counts[op]} to {op}" for op in ("create", "update", "replace", "delete") if counts[op])
        or "No changes"
    )


def kind_of(change: "Change") -> str:
    return change.type.rpartition(":")[2]


def print_preview(preview: "Preview", stream: TextIO | None = None) -> None:
    stream = stream or sys.stdout
    quiet = [stack for stack in preview.stacks if not stack.changes and not stack.notes]
    for stack in preview.stacks:
        if stack not in quiet or len(preview.stacks) == 1:
            print("\n".join(_stack_lines(stack, stream)), end="\n\n", file=stream)
    for orphan in preview.orphans:
        text = f"{orphan.kind} {orphan.name} is an orphan: no file names it, as {orphan.file} did ({orphan.hint})"
        print(styled("? ", "yellow", stream) + printable(text), end="\n\n", file=stream)
    unchanged = f"; {len(quiet)} of {len(preview.stacks)} stacks unchanged" if quiet and len(preview.stacks) > 1 else ""
    summary = styled(f"{tally(preview.changes)}{unchanged}.", "bold", stream)
    cost = f"{summary} Cost: {total_cost(preview)}."
    print(cost, *_limit_lines(preview, stream), sep="\n", file=stream, flush=True)


def _limit_lines(preview: "Preview", stream: TextIO) -> Iterator[str]:
    from skyiac.deploy.limits.wording import describe, name_of

    for total in preview.limits:
        line = f"  {printable(name_of(total))}: {describe(total)}"
        yield line + styled(" (no room for this change)", "red", stream) if total.refuses else line


def change_lines(changes: Sequence["Change"], stream: TextIO) -> Iterator[str]:
    """Yields the changes as a tree. Reasons that all share are printed once, at the top."""
    width = max((len(kind_of(change)) for change in changes), default=0)
    shared = changes[0].reasons if len(changes) > 1 and len({change.reasons for change in changes}) == 1 else ()
    yield from (f"│  {printable(reason)}" for reason in shared)
    for change in changes:
        branch, trunk = ("└─", "  ") if change is changes[-1] else ("├─", "│ ")
        op = styled(f"{SIGNS[change.op]} {change.op:<7}", _COLOURS[change.op], stream)
        yield f"{branch} {op} {kind_of(change):<{width}}  {printable(change.name)}"
        yield from (f"{trunk}     {printable(reason)}" for reason in change.reasons if reason not in shared)
        if change.loss:
            yield f"{trunk}     " + styled(f"loses {change.loss}", "red", stream)


def _stack_lines(stack: "StackPreview", stream: TextIO) -> Iterator[str]:
    cost = cost_change(stack.hourly_before, stack.hourly_after).removesuffix(", as before")
    yield f"{styled(f'{stack.noun} {stack.name}', 'bold', stream)}: {printable(stack.summary)}, {cost}"
    own = of_resources(stack.changes)
    yield from change_lines(own, stream)
    yield from (f"{styled('note', 'cyan', stream)}: {printable(note)}" for note in stack.notes)
    if stack.fallbacks and any(change.op in ("create", "replace") for change in own):
        yield "fallbacks, in order:"
        yield from (f"  {printable(fallback)}" for fallback in stack.fallbacks)
