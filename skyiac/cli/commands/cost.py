"""`cost`."""

from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime, timedelta, timezone
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Annotated

import typer

from skyiac.cli.clusters import duration
from skyiac.cli.names import StackGlobs
from skyiac.cli.output import Format, FormatOption, note, print_json, print_table, warn
from skyiac.cli.previews import money
from skyiac.text import printable

if TYPE_CHECKING:
    from skyiac.deploy.costs.spend import Spend

_RECENT = timedelta(days=30)


def cost(
    patterns: StackGlobs = None,
    everything: Annotated[bool, typer.Option("--all", "-a", help="Also list what ended over 30 days ago.")] = False,
    output: FormatOption = Format.TEXT,
) -> None:
    """Estimate what clusters and volumes cost. It gives the rate now and the sum so far, for ended ones too."""
    from skyiac.controller.status import clusters_elsewhere
    from skyiac.deploy.clusters.autostopped import find_autostops
    from skyiac.deploy.clusters.connection import open_store
    from skyiac.deploy.costs.spend import all_spend, total_of
    from skyiac.state.backend import Kind
    from skyiac.state.context import OperationContext
    from skyiac.state.store import Store

    store = Store(open_store().backend, OperationContext(on_event=lambda event: warn(event.message or "")))
    states = [state for kind in Kind for state in store.read_all(kind)]
    known = all_spend(store, states, find_autostops(store, states))
    spends = [each for each in known if any(fnmatchcase(each.name, pattern) for pattern in patterns or ["*"])]
    for pattern in patterns or ():
        if not any(fnmatchcase(each.name, pattern) for each in spends):
            warn(f"no cluster or volume matches `{printable(pattern)}`")
    if output is Format.JSON:
        by_kind = {f"{kind.value}s": [asdict(each) for each in spends if each.kind == kind.value] for kind in Kind}
        print_json({**by_kind, "total": asdict(total_of(spends))})
    elif spends:
        _print_spends(spends, everything)
    else:
        print("No clusters or volumes, now or earlier.")
    for backend, names in clusters_elsewhere(store).items():
        note(f"not counted, since they are in another backend: {backend} has {', '.join(names)}")


def _print_spends(spends: Sequence["Spend"], everything: bool) -> None:
    from skyiac.deploy.costs.spend import total_of

    now = datetime.now(timezone.utc)

    def start_of(spend: "Spend") -> datetime:
        return datetime.fromisoformat(spend.made_at)

    def end_of(spend: "Spend") -> datetime:
        return datetime.fromisoformat(spend.ended_at) if spend.ended_at else now

    old = [] if everything else [each for each in spends if now - end_of(each) > _RECENT]
    rows = (
        [
            each.name,
            each.kind,
            each.infra,
            each.resources,
            f"ENDED {duration((now - end_of(each)).total_seconds())} ago" if each.ended_at else each.status,
            None if each.status == "GONE" else duration((end_of(each) - start_of(each)).total_seconds()),
            None if each.ended_at else money(each.hourly_cost),
            _dollars(each.spent, is_complete=each.is_complete),
        ]
        for each in spends[: len(spends) - len(old)]
    )
    print_table(["NAME", "KIND", "INFRA", "RESOURCES", "STATUS", "LIFETIME", "COST NOW", "SPENT"], rows)
    print()
    if old:
        earlier = total_of(old)
        spent = _dollars(earlier.spent, is_complete=not earlier.unpriced)
        print(f"Ended over 30 days ago: {len(old)} more, which spent {spent} (--all lists them)")
    total = total_of(spends)
    print(f"Spent so far: {_dollars(total.spent, is_complete=not total.unpriced)}")
    is_partial = total.hourly_cost and any(each.hourly_cost is None for each in spends)
    print(f"Cost now: {'at least ' * bool(is_partial)}{money(total.hourly_cost)}")
    note("these are estimates from list prices, without discounts, tax, network traffic or what buckets hold")


def _dollars(amount: float | None, *, is_complete: bool) -> str:
    return "unknown" if amount is None else f"{'at least ' * (not is_complete)}${amount:,.2f}"
