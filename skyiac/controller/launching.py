"""Gives a cluster its nodes again, or a pipeline those of its next stage: where they were, or else at a fallback."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from skyiac.client.client import Client
from skyiac.compiler.fallbacks import usable_fallbacks
from skyiac.compiler.plan import Location, Plan, Upload
from skyiac.compiler.wording import describe_placement
from skyiac.controller.needs import Launch, Report
from skyiac.deploy.apply.resting import settle
from skyiac.deploy.apply.stored_update import desired_from_state, locked_as_seen, propose_stored, record_of, volumes_of
from skyiac.deploy.apply.update import apply
from skyiac.deploy.clusters.connection import connection_of
from skyiac.deploy.clusters.status import infra_of
from skyiac.deploy.preview.losses import RESULTS
from skyiac.engine.failures import SHORTAGES
from skyiac.errors import SkyiacError
from skyiac.filetree import FileTree
from skyiac.state.context import Event
from skyiac.state.locks import Locks
from skyiac.state.state import StackState
from skyiac.state.store import Store
from skyiac.tokens import AGENT, JOB, RECORD

_FAILURES_BEFORE_FAILOVER = 2


class RefusedError(SkyiacError):
    """It cannot be launched until a person has done something."""


def launch(store: Store, need: Launch) -> Report:
    with locked_as_seen(store, need.state) as (state, locks):
        try:
            _attempt(store, need, need.plan, locks, need.reason)
        except SkyiacError as error:
            if error.code not in SHORTAGES:
                raise
            _move(store, need, locks, error)
    return _conclude(store, state, store.read(state.id))


def _move(store: Store, need: Launch, locks: Locks, shortage: SkyiacError) -> None:
    for plan in _fallbacks(store, need):
        try:
            return _attempt(store, need, plan, locks, shortage.message)
        except RefusedError as refusal:
            _tell(store, need, refusal.message)
            break
        except SkyiacError as error:
            if error.code not in SHORTAGES:
                raise
            shortage = error
    raise shortage


def _fallbacks(store: Store, need: Launch) -> Iterator[Plan]:
    """To move is to lose the queue and submit the task's job again, so not once that has ended."""
    record, plan = record_of(need.state), need.plan
    is_patient = plan.recovery == "FAILOVER" and need.failures < _FAILURES_BEFORE_FAILOVER
    if is_patient or (record.outcome and not record.rest):
        return
    homes = list(_homes_of_volumes(store, plan))
    for other in (Plan.model_validate(each) for each in usable_fallbacks(record.fallbacks, plan.stage)):
        if other.placement != plan.placement and all(_lies_in(other.placement, home) for home in homes):
            yield other.among(plan.stages)


def _homes_of_volumes(store: Store, plan: Plan) -> Iterator[Location]:
    """A bucket lies in one region, and can be mounted in all."""
    paths = {bucket.path for bucket in (plan.sources.buckets if plan.sources else ())}
    buckets = {mount.volume for mount in plan.mounts if mount.path in paths}
    for volume in volumes_of(store, plan):
        home = Location.model_validate(volume.plan["placement"])
        yield Location(cloud=home.cloud) if volume.plan["physical_name"] in buckets else home


def _lies_in(place: Location, home: Location) -> bool:
    return all(getattr(home, key) in (None, getattr(place, key)) for key in ("cloud", "region", "zone"))


def _attempt(store: Store, need: Launch, plan: Plan, locks: Locks, why: str) -> None:
    state = locks.read(need.state.id)
    desired, directory = desired_from_state(store, state, plan), _where_the_files_are(store, state, plan)
    outcome = None if record_of(state).rest else desired.record.outcome  # Else it is that of the stage before.
    record = replace(desired.record, attempts=need.failures + 1, tried_at=time.time(), outcome=outcome)
    proposal = propose_stored(
        store, [replace(desired, record=record, directory=directory or desired.directory)], [state], locks
    )
    changes = proposal.preview.changes
    is_moving = plan.placement != need.plan.placement or need.failures > 0  # An earlier attempt may have begun a move.
    for change in changes:
        if change.loss and not (change.loss == RESULTS and is_moving):
            message = f"{why}, but to {change.op} {change.name} would lose {change.loss}"
            raise RefusedError("would-lose-data", message, f"`skyiac preview {record.file}` shows what is to do")
    has_files = state.inputs_of(JOB).get("database", "") == state.outputs_of(AGENT).get("database")
    if directory is None and not (has_files and all(change.op == "update" for change in changes)):
        made_in = state.outputs_of(RECORD)["made_in"]
        message = f"{why}, but new nodes need the task's files as they were applied: not those here or in {made_in}"
        raise RefusedError("files-changed", message, f"run `skyiac watch` where they are, or `skyiac up {record.file}`")
    _tell(store, need, f"{why}; launching {describe_placement(plan.placement)}")
    apply(proposal, [change.name for each in proposal.stacks for change in each.at_risk] if is_moving else ())


def _where_the_files_are(store: Store, state: StackState, plan: Plan) -> Path | None:
    """What runs must be what was reviewed, so a directory whose files were edited since will not do."""
    uploads = [
        *plan.uploads,
        *(each for bucket in (plan.sources.buckets if plan.sources else ()) for each in bucket.uploads),
    ]
    own_outputs = [store.backend.directory] if store.backend.directory else []

    def is_in(directory: Path, upload: Upload) -> bool:
        path = directory / Path(upload.source).expanduser()
        with suppress(SkyiacError, OSError):
            return FileTree(path, exclude=own_outputs, workdir=upload.is_workdir).digest() == upload.digest
        return False

    places = dict.fromkeys((Path(state.outputs_of(RECORD)["made_in"]), store.context.directory))
    return next((place for place in places if all(is_in(place, upload) for upload in uploads)), None)


def _conclude(store: Store, before: StackState, after: StackState) -> Report:
    with Client(connection_of(store, after).nodes[0]) as client:
        agent = client.info()
    # Its mark could not be read while it was off, and so it was taken for preempted.
    if (
        (rest := agent.last_rest)
        and not agent.unfinished_jobs
        and rest.at != before.outputs_of(AGENT).get("last_rest_at")
    ):
        settle(store, after, rest)
        return Report(after.id.name, "at-rest", "it turned out to have halted itself, and is at rest again")
    return Report(after.id.name, "well", f"it is up on {infra_of(after)}", is_launched=True)


def _tell(store: Store, need: Launch, message: str) -> None:
    store.context.on_event(Event("note", need.name, message=message))
