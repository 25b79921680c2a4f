"""Executes `Launch`: gives a cluster the nodes that it lacks, where it is or else at a fallback."""

import time
from dataclasses import dataclass, replace

from skyiac.compiler.plan import Plan
from skyiac.compiler.wording import describe_placement
from skyiac.controller.queued_launch import launch_queued
from skyiac.deploy.apply.failover import shortage_at
from skyiac.deploy.apply.staging import missing_files
from skyiac.deploy.apply.stored_update import desired_from_state, locations_of, locked_as_seen, propose_stored
from skyiac.deploy.apply.update import apply
from skyiac.deploy.changes import Loss
from skyiac.engine.failures import SHORTAGES
from skyiac.errors import SkyiacError
from skyiac.lifecycle.actions import Launch
from skyiac.lifecycle.failover import Exhausted, Shortage, approved_fallbacks, may_move_to_recover, next_placement
from skyiac.lifecycle.records import for_launch
from skyiac.state.context import Event
from skyiac.state.locks import Locks
from skyiac.state.state import StackState
from skyiac.state.store import Store


class RefusedError(SkyiacError):
    """The cluster cannot be launched until a person has done something."""


def plan_to_launch(state: StackState, action: Launch) -> Plan:
    plan = state.cluster_plan.resized(action.nodes) if action.nodes else state.cluster_plan
    if plan.group and state.is_removed:  # The plan of a removed cluster has neither its cost nor its mounts.
        stored = state.required_record.fallback_plans()
        there = next((each for each in stored if each.placement == plan.placement), stored[-1])
        return there.model_copy(update={"uploads": plan.uploads})
    return plan if action.stage is None else plan.stages[action.stage].among(plan.stages)


def launch(store: Store, seen: StackState, action: Launch) -> StackState:
    with locked_as_seen(store, seen) as (state, locks):
        if state.queued:
            launch_queued(store, state, locks, state.queued)
        else:
            _Launcher(store, state, locks, action, plan_to_launch(state, action)).run()
    return store.read(state.id)


@dataclass(frozen=True)
class _Launcher:
    store: Store
    state: StackState
    locks: Locks
    action: Launch
    plan: Plan
    """Where the cluster is, or is to be."""

    def run(self) -> None:
        plan, reason, shortages = self.plan, self.action.reason, list[Shortage]()
        last_error: SkyiacError | None = None
        while True:
            try:
                return self._attempt(plan, reason)
            except RefusedError as refusal:
                if last_error is None:
                    raise
                self._tell(refusal.message)  # It cannot move, but may yet get nodes where it is.
                raise last_error from None
            except SkyiacError as error:
                if error.code not in SHORTAGES:
                    raise
                shortages.append(shortage_at(plan.placement, error))
                found = next_placement(self._fallbacks(), shortages, volumes=list(locations_of(self.store, self.plan)))
                if isinstance(found, Exhausted):
                    raise
                plan, reason, last_error = found, error.message, error

    def _fallbacks(self) -> list[Plan]:
        may_move = may_move_to_recover(self.plan, self.action)
        return approved_fallbacks(self.state.required_record.fallback_plans(), self.plan) if may_move else []

    def _attempt(self, plan: Plan, reason: str) -> None:
        store, state = self.store, self.locks.read(self.state.id)
        desired = desired_from_state(store, state, plan)
        record = for_launch(desired.record, self.action, time.time())
        desired = replace(desired, record=record)
        proposal = propose_stored(store, [desired], [state], self.locks)
        changes = proposal.preview.changes
        # An earlier attempt may have begun a move.
        is_moving = plan.placement != self.plan.placement or self.action.failures > 0
        for change in changes:
            if change.loss and not (change.loss is Loss.JOBS or (change.loss is Loss.RESULTS and is_moving)):
                message = f"{reason}, but to {change.op} {change.name} would lose {change.loss}"
                raise RefusedError("would-lose-data", message, f"`skyiac preview {record.file}` shows what is to do")
        if lack := missing_files(store, proposal.stacks[0]):
            hint = f"run `skyiac watch` where they are, or `skyiac up {record.file}`"
            raise RefusedError("files-changed", f"{reason}, but {lack}", hint)
        self._tell(f"{reason}; launching {describe_placement(plan.placement)}")
        # A pool's workers that are left out are down, so their jobs run again anyway.
        given_up = [one.name for each in proposal.stacks for one in each.at_risk if is_moving or one.loss is Loss.JOBS]
        apply(proposal, given_up, may_start_head=False)  # To start it is what has just failed.

    def _tell(self, message: str) -> None:
        self.store.context.on_event(Event("note", self.state.id.name, message=message))
