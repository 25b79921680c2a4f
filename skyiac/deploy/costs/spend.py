"""Estimated spend: from the meter in each live stack, and from the note that each deleted one leaves."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, Literal

from skyiac.client.status_report import StatusReport
from skyiac.compiler.plan import parse_plan
from skyiac.compiler.wording import describe_size
from skyiac.deploy.changes import Loss
from skyiac.deploy.clusters.autostopped import find_autostops, stopped_price
from skyiac.deploy.costs import ledgers
from skyiac.errors import SkyiacError, refuse_if_newer
from skyiac.home import write_private
from skyiac.lifecycle.phase import Pending, Phase, Removed, Stopped, Up, phase_of
from skyiac.meter import Meter
from skyiac.state.backend import Backend, Kind, StackId
from skyiac.state.context import Event
from skyiac.state.state import StackState
from skyiac.state.store import Store
from skyiac.tokens import RECORD

Status = Literal["LIVE", "STOPPED", "GONE", "PENDING", "INIT", "ENDED"]
"""A stack's status. `GONE` was removed by autodown, and still has a stack. `ENDED` has none."""

_NOTE_FORMAT = 1
_STATUSES: dict[type[Phase], Status] = {Up: "LIVE", Stopped: "STOPPED", Removed: "GONE", Pending: "PENDING"}


@dataclass(frozen=True)
class Spend:
    """One stack's spend. It is stored in notes: a field may be added, with a default, but never removed."""

    name: str
    kind: str
    infra: str
    resources: str
    status: Status
    hourly_cost: float | None
    spent: float | None
    is_complete: bool
    """False if part of its life had no known price. `spent` is then a lower bound, or None."""
    made_by: str | None
    made_at: str
    ended_at: str | None = None
    parent: str | None = None
    """The service or job group that it counts towards. A front names its own service."""
    parent_kind: Literal["service", "group"] | None = None


@dataclass(frozen=True)
class Total:
    hourly_cost: float | None
    spent: float | None
    unpriced: int
    """How many stacks lack a price, now or earlier, and so are missing from the sums in whole or in part."""


def spend_of(state: StackState, now: datetime, autostop: StatusReport | None = None) -> Spend:
    """Returns the spend of a stack that has a plan. `autostop` reports one that the state does not record yet."""
    plan, meter = parse_plan(state.required_record.plan), meter_of(state, now, autostop)
    reading = meter.switched(meter.hourly, now)
    return Spend(
        name=state.id.name,
        kind=state.id.kind.value,
        infra=plan.placement.infra,
        resources=describe_size(plan),
        status=_status_of(state, autostop),
        hourly_cost=reading.hourly,
        spent=None if reading.has_gaps and not reading.spent else round(reading.spent, 6),
        is_complete=not reading.has_gaps,
        made_by=state.made_by,
        made_at=state.outputs_of(RECORD)["made_at"],
        parent=state.id.name if state.is_front else state.parent,
        parent_kind="service" if state.is_front or state.is_replica else "group" if state.parent else None,
    )


def meter_of(state: StackState, now: datetime, autostop: StatusReport | None = None) -> Meter:
    """Returns a stack's meter, corrected for what the state does not record yet."""
    meter = Meter.from_outputs(state.outputs_of(RECORD))
    if failed_without_resources(state):
        meter = meter.voided()
    if autostop:
        stopped_at = datetime.fromtimestamp(min(autostop.at, now.timestamp()), timezone.utc)
        meter = meter.switched(stopped_price(state), stopped_at)
    return meter


def all_spend(
    store: Store, states: Sequence[StackState], autostops: Mapping[str, StatusReport] | None = None
) -> list[Spend]:
    """Returns the spend of `states`, which are all the backend's stacks, and then of ended ones, latest first."""
    reports = {StackId(Kind.CLUSTER, name): report for name, report in (autostops or {}).items()}
    now, live = datetime.now(timezone.utc), [state for state in states if state.record]
    ended = [spend for spend, _ in ended_stacks(store, set(map(note_name, live)))]
    ended.sort(key=lambda each: each.ended_at or "", reverse=True)
    return [*(spend_of(state, now, reports.get(state.id)) for state in live), *ended]


def ended_stacks(store: Store, live: Set[str], *, fetch: bool = True) -> Iterator[tuple[Spend, Meter]]:
    """Yields the spend and the last meter of each stack that has a note, but for the `live` ones, by `note_name`.

    Without `fetch`, other machines' notes are those last fetched.
    """
    folder = _folder_of(store.backend)
    own = {path.name: path.read_text(errors="replace") for path in folder.glob("*.json")}
    texts = _teammates_notes(store, fetch=fetch) | own
    for path in (folder / name for name in texts.keys() - live):
        try:
            yield _parse_note(path, json.loads(texts[path.name]))
        except (ValueError, KeyError, TypeError):
            store.context.on_event(Event("warning", path.stem, message=f"{path} is damaged, and is not counted"))


def total_of(spends: Sequence[Spend]) -> Total:
    live = [each.hourly_cost for each in spends if each.status != "ENDED"]
    return Total(_sum(live), _sum([each.spent for each in spends]), sum(not each.is_complete for each in spends))


def save_final_spend(store: Store, state: StackState) -> None:
    """Saves a stack's total in a note, which is ignored while the stack exists.

    Call it before the stack is deleted, since that deletes its meter, and again after.
    """
    if state.record is None:
        return
    now, path = datetime.now(timezone.utc), _folder_of(store.backend) / note_name(state)
    is_deleted = not store.last_seen(state.id).exists
    autostop = _noted_autostop(path) if is_deleted else find_autostops(store, [state]).get(state.id.name)
    spend = replace(
        spend_of(state, now, autostop), status="ENDED", hourly_cost=0, ended_at=now.isoformat(timespec="microseconds")
    )
    if spend.spent == 0 and failed_without_resources(state):
        return  # A search for capacity deletes many such.
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        note = {"format": _NOTE_FORMAT, **asdict(spend), "autostop": autostop and asdict(replace(autostop, jobs={}))}
        note["meter"] = meter_of(state, now, autostop).switched(0, now).to_json()
        write_private(path, json.dumps(note).encode())
        path.chmod(0o644)  # For teammates. The backend's directory decides who gets this far.
    except OSError as error:  # Bookkeeping must never keep a cluster billing.
        message = f"`skyiac cost` will not count it: cannot write {path}: {error.strerror}"
        store.context.on_event(Event("warning", state.id.name, message=message))
    else:
        _share_notes(store)


def carry_notes(old: Store, new: Store) -> None:
    """Gives a backend the notes of the one that moves there. A directory and a bucket share theirs differently."""
    if not old.backend.directory:
        ledgers.fetch(old)
    own = {path.name: path.read_text(errors="replace") for path in _folder_of(old.backend).glob("*.json")}
    folder = _folder_of(new.backend)
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in (_teammates_notes(old, fetch=False) | own).items():
        write_private(folder / Path(name).name, text.encode(), mode=0o644)
    if not new.backend.directory:
        ledgers.publish(new, folder)


def failed_without_resources(state: StackState) -> bool:
    """Whether the last change failed and left no node or storage, as when there was no capacity."""
    if state.record is None or state.pending or state.is_applied:
        return False
    from skyiac.deploy.losses import losses_by_deleting

    return (Loss.RESULTS if state.is_cluster else Loss.DATA) not in losses_by_deleting(state)


def _noted_autostop(note: Path) -> StatusReport | None:
    with suppress(OSError, ValueError, KeyError, TypeError):
        return StatusReport.from_json(json.loads(note.read_bytes())["autostop"])
    return None


def _status_of(state: StackState, autostop: StatusReport | None) -> Status:
    if autostop:
        return "GONE" if autostop.state == "down" else "STOPPED"
    return _STATUSES.get(type(phase_of(state)), "INIT")


def note_name(state: StackState) -> str:
    """Returns the name of a stack's note. The label is not unique: a failover recreates a cluster with the same one."""
    assert state.record
    made = datetime.fromisoformat(state.outputs_of(RECORD)["made_at"])
    return f"{made:%Y%m%dT%H%M%S%f}-{state.record.label}.json"


def _folder_of(backend: Backend) -> Path:
    return backend.metadata_dir / "spend"


def _share_notes(store: Store) -> None:
    """Publishes this machine's notes. Those in a directory backend are shared already."""
    if not store.backend.directory:
        with _or_warn(store, "teammates do not count what was deleted here until `skyiac cost` is run here again"):
            ledgers.publish(store, _folder_of(store.backend))


def _teammates_notes(store: Store, *, fetch: bool) -> dict[str, str]:
    if store.backend.directory:
        return {}
    if fetch:
        _share_notes(store)
        with _or_warn(store, "stacks that teammates deleted recently are not counted"):
            ledgers.fetch(store)
    return ledgers.fetched(store)


@contextmanager
def _or_warn(store: Store, consequence: str) -> Iterator[None]:
    try:
        yield
    except (SkyiacError, OSError) as error:
        store.context.interrupt.check()
        store.context.on_event(Event("warning", ledgers.PROJECT, message=f"{consequence}: {error}"))


def _parse_note(path: Path, note: dict[str, Any]) -> tuple[Spend, Meter]:
    refuse_if_newer(note["format"], _NOTE_FORMAT, str(path))
    spend = Spend(**{name: value for name, value in note.items() if name in Spend.__dataclass_fields__})
    if "meter" in note:
        return spend, Meter.from_json(note["meter"])
    meter = Meter(datetime.fromisoformat(note["ended_at"]), 0, spend.spent or 0, not spend.is_complete)
    return spend, meter.with_user(spend.made_by, datetime.fromisoformat(spend.made_at))


def _sum(amounts: Iterable[float | None]) -> float | None:
    """Returns the sum of the known amounts, or None if that is zero and some are unknown."""
    given = list(amounts)
    known = round(sum(filter(None, given)), 6)
    return None if not known and None in given else known
