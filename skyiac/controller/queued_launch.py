"""Executes `Launch` for a cluster in the launch queue: applies what its `up` previewed, or queues it again."""

import secrets
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from skyiac.compiler.plan import Plan
from skyiac.compiler.wording import describe_placement
from skyiac.deploy.apply.failover import shortage_at
from skyiac.deploy.apply.staging import missing_files
from skyiac.deploy.apply.stored_update import CONTENDED, locations_of, propose_stored, volumes_of
from skyiac.deploy.apply.update import PartlyAppliedError, apply
from skyiac.deploy.launch_queue.disks import delete_blank_disks, disks_for
from skyiac.deploy.launch_queue.enqueue import Enqueuer
from skyiac.deploy.limits.latest import read_latest_limits
from skyiac.deploy.limits.wording import OVER_LIMIT
from skyiac.deploy.preview.desired_stack import DesiredStack
from skyiac.engine.failures import SHORTAGES
from skyiac.errors import SkyiacError
from skyiac.lifecycle.failover import Exhausted, Shortage, lies_in, next_placement
from skyiac.lifecycle.limits import tightest
from skyiac.lifecycle.records import after_failure, for_attempt
from skyiac.state.context import Event
from skyiac.state.locks import Locks
from skyiac.state.queued_launch import QueuedLaunch
from skyiac.state.record import Record
from skyiac.state.state import StackState
from skyiac.state.store import Store
from skyiac.state.target_checks import why_unusable
from skyiac.tokens import RECORD


def launch_queued(store: Store, state: StackState, locks: Locks, launch: QueuedLaunch) -> None:
    """Raises the reason if the cluster has to wait again."""
    if problem := why_unusable(state):
        raise problem
    launch = replace(launch, is_restart=launch.is_restart and state.has_resources)  # An autodown may have ended since.
    record, submitted = Record.from_json(launch.record), store.reveal(state.id).submitted
    desired = DesiredStack(
        stack=state.id,
        stored_as=state.id,
        record=record,
        plan=Plan.model_validate(record.plan),
        secrets=submitted.get("secrets", {}),
        yaml=submitted.get("yaml") or "",
        reruns=launch.reruns,
        replace_job=launch.replace_job,
        no_setup=launch.no_setup,
        resumes_pipeline=launch.resumes_pipeline,
        directory=Path(state.outputs_of(RECORD)["made_in"]),
    )
    _QueuedLauncher(store, state, locks, launch, desired).run()


@dataclass
class _QueuedLauncher:
    store: Store
    state: StackState
    locks: Locks
    launch: QueuedLaunch
    desired: DesiredStack

    def run(self) -> None:
        plan, shortages = self._first_plan(), list[Shortage]()
        while True:
            before = self.locks.read(self.state.id)
            try:
                return self._attempt(before, plan)
            except SkyiacError as failure:
                self.store.context.interrupt.check()
                error = next(iter(failure.failures.values())) if isinstance(failure, PartlyAppliedError) else failure
            if error.code in CONTENDED:
                raise error
            self._queue_again(before, error)
            if error.code not in SHORTAGES:
                raise error
            shortages.append(shortage_at(plan.placement, error))
            if isinstance(found := next_placement(self._candidates(), shortages), Exhausted):
                raise error
            self._tell(f"{plan.placement.infra}: {error.message}")
            plan = found

    @cached_property
    def _plans(self) -> list[Plan]:
        return self.launch.plans()

    def _first_plan(self) -> Plan:
        """An attempt that was cut off is finished where it is."""
        if self.state.has_resources:
            placement = self.state.cluster_plan.placement
            begun = (each for each in self._plans if each.placement == placement and not self.launch.is_restart)
            return next(begun, self._plans[0])
        delete_blank_disks(self.store, self.locks, self.launch, self.state.id)
        return next(self._candidates(), self._plans[0])

    def _new_disks(self, plan: Plan) -> tuple[list[DesiredStack], Plan]:
        """Returns the disks that are still to be made, and `plan` with only its other mounts."""
        # One that somebody has made meanwhile is mounted by its name, as `up` would.
        new = [each for each in disks_for(self.launch, plan) if not self.locks.read(each.stack).is_complete]
        names = {each.plan.physical_name for each in new}
        return new, plan.model_copy(update={"mounts": [each for each in plan.mounts if each.volume not in names]})

    def _attempt(self, state: StackState, plan: Plan) -> None:
        store, (new, others) = self.store, self._new_disks(plan)
        record = for_attempt(self.launch, plan, secrets.token_hex(8), time.time())
        desired = replace(
            self.desired,
            record=replace(record, limits=tightest([record.limits, read_latest_limits(store.backend)])),
            plan=plan,
            mounted=(*(each.stack for each in new), *(volume.id for volume in volumes_of(store, others))),
        )
        states = [state, *(store.last_seen(each.stack) for each in new)]
        proposal = propose_stored(store, [*new, desired], states, self.locks)
        if lack := missing_files(store, proposal.stacks[-1]):
            raise SkyiacError("files-changed", lack)
        self._tell(f"it is its turn in the launch queue; launching {describe_placement(plan.placement)}")
        apply(proposal, self.launch.allow_loss)

    def _queue_again(self, before: StackState, error: SkyiacError) -> None:
        state = self.store.read(before.id)
        if state.queued is None:  # It has its job, and is the controller's like any other cluster.
            return
        launch = after_failure(self.launch, error.message, time.time(), is_shortage=error.code in SHORTAGES)
        is_untouched = state.fingerprint == before.fingerprint and not self.launch.attempt
        if error.code == OVER_LIMIT:
            launch = replace(self.launch, reason=error.message, attempt=None)
        elif is_untouched and launch.errors:  # Such as expired credentials. It costs nothing to keep trying.
            launch = replace(launch, errors=1)
        Enqueuer(self.store, self.locks, self.desired, before, before.encryption).put(launch)

    def _candidates(self) -> Iterator[Plan]:
        """Yields the approved plan and its fallbacks, where their volumes can be mounted."""
        if self.store.last_seen(self.state.id).has_resources:  # To move would lose its disks.
            return
        for plan in self._plans:
            new, others = self._new_disks(plan)
            mounted = {each.volume for each in plan.mounts}
            own = [each.plan.placement for each in new if each.plan.physical_name in mounted]
            if all(lies_in(plan.placement, home) for home in (*own, *locations_of(self.store, others))):
                yield plan

    def _tell(self, message: str) -> None:
        self.store.context.on_event(Event("note", self.state.id.name, message=message))
