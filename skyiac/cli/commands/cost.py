"""`cost`."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from datetime import datetime, timedelta, timezone
from typing import TYPE_CHECKING, Annotated

import typer

from skyiac.cli.clusters import duration, warn_of_unread_programs
from skyiac.cli.names import StackGlobs
from skyiac.cli.output import Format, FormatOption, note, print_json, print_table, warn
from skyiac.cli.previews import money
from skyiac.text import printable

if TYPE_CHECKING:
    from skyiac.deploy.costs.parents import ParentSpend
    from skyiac.deploy.costs.spend import Spend

_RECENT = timedelta(days=30)


def cost(
    patterns: StackGlobs = None,
    everything: Annotated[
        bool, typer.Option("--all", "-a", help="Also list deleted replicas, and what ended over 30 days ago.")
    ] = False,
    output: FormatOption = Format.TEXT,
) -> None:
    """Estimate what clusters and volumes cost. It gives the rate now and the sum so far, for ended ones too.

    A service counts with all the replicas that it has had, and a job group with its tasks.
    """
    from skyiac.controller.status import clusters_elsewhere
    from skyiac.deploy.clusters.autostopped import find_autostops
    from skyiac.deploy.clusters.connection import open_store
    from skyiac.deploy.costs.parents import by_parent
    from skyiac.deploy.costs.spend import all_spend, total_of
    from skyiac.state.backend import Kind
    from skyiac.state.context import OperationContext
    from skyiac.state.programs.view import WithPrograms
    from skyiac.state.selection import matches
    from skyiac.state.store import Store

    store = Store(open_store().backend, OperationContext(on_event=lambda event: warn(event.message or "")))
    view = WithPrograms(store, warn_of_unread_programs)
    states = [state for kind in Kind for state in view.read_all(kind)]
    for state in (
        each for each in states if each.program and not each.record and matches(each.id.name, patterns or ())
    ):
        warn(printable(f"{state.id} is not counted until the next `pulumi up` of {state.program}"))
    known = all_spend(store, states, find_autostops(store, states))
    spends = [each for each in known if _fits(each, patterns or ())]
    parents = [each for each in by_parent(spends) if matches(each.whole.name, patterns or ())]
    for pattern in patterns or ():
        if not any(_fits(each, [pattern]) for each in spends):
            warn(f"no cluster or volume matches `{printable(pattern)}`")
    if output is Format.JSON:
        by_kind = {f"{kind.value}s": [asdict(each) for each in spends if each.kind == kind.value] for kind in Kind}
        for kind in ("service", "group"):
            by_kind[f"{kind}s"] = [asdict(each.whole) for each in parents if each.whole.kind == kind]
        print_json({**by_kind, "total": asdict(total_of(spends))})
    elif spends:
        _print_spends(spends, parents, everything)
    else:
        print("No clusters or volumes, now or earlier.")
    for backend, names in clusters_elsewhere(store).items():
        note(f"not counted, since they are in another backend: {backend} has {', '.join(names)}")


def _fits(spend: "Spend", patterns: Sequence[str]) -> bool:
    from skyiac.state.selection import matches

    return any(matches(name, patterns) for name in (spend.name, spend.parent) if name)


def _print_spends(spends: Sequence["Spend"], parents: Sequence["ParentSpend"], everything: bool) -> None:
    from skyiac.deploy.costs.spend import total_of

    now = datetime.now(timezone.utc)

    def start_of(spend: "Spend") -> datetime:
        return datetime.fromisoformat(spend.made_at)

    def end_of(spend: "Spend") -> datetime:
        return datetime.fromisoformat(spend.ended_at) if spend.ended_at else now

    below = {each.whole: each.clusters for each in parents}
    wholes = {cluster: each.whole for each in parents for cluster in each.clusters}
    listed = list(dict.fromkeys(wholes.get(each, each) for each in spends))
    old = [] if everything else [each for each in listed if now - end_of(each) > _RECENT]

    def with_children(spend: "Spend") -> list["Spend"]:
        shown = (each for each in below.get(spend, ()) if everything or not each.ended_at)
        return [spend, *(replace(each, name=f"  {each.name}", kind=_role(each)) for each in shown)]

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
        for top in listed[: len(listed) - len(old)]
        for each in with_children(top)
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


def _role(child: "Spend") -> str:
    return "task" if child.parent_kind == "group" else "front" if child.name == child.parent else "replica"


def _dollars(amount: float | None, *, is_complete: bool) -> str:
    return "unknown" if amount is None else f"{'at least ' * (not is_complete)}${amount:,.2f}"
