"""Applies the members of a job group, all or none, and then lets their jobs start."""

import random
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace

from skyiac.compiler.fallbacks import approved_hourly, is_covered
from skyiac.compiler.group_placement import Offers, region_of
from skyiac.compiler.plan import Location
from skyiac.deploy.apply.destroy import destroy, save_and_destroy
from skyiac.deploy.apply.failover import Agree, apply_with_failover, compile_for, own_new_disks, propose_again
from skyiac.deploy.apply.update import PartlyAppliedError, UpResult
from skyiac.deploy.changes import total
from skyiac.deploy.groups.barrier import holding_back, start
from skyiac.deploy.job_records.outlook import outlook_for
from skyiac.deploy.preview.engine_preview import StackProposal
from skyiac.deploy.preview.proposal import Proposal
from skyiac.engine.failures import SHORTAGES
from skyiac.errors import SkyiacError
from skyiac.lifecycle.backoff import backoff
from skyiac.lifecycle.phase import Removing
from skyiac.state.backend import StackId
from skyiac.state.context import Event
from skyiac.state.group_summary import GroupSummary
from skyiac.tokens import AGENT

_FIRST_PAUSE_SECONDS = 2


def groups_in(proposal: Proposal) -> dict[GroupSummary, list[StackProposal]]:
    """Returns the stacks of each group: its members, and before them the blank disks that are made for them."""
    members: dict[str, list[StackProposal]] = {}
    for each in proposal.stacks:
        if each.state.is_cluster and (group := each.desired.plan.to_json().get("group")):
            members.setdefault(group["name"], []).append(each)
    return {
        GroupSummary.from_json(own[0].desired.plan.to_json()["group"]): [
            *(disk for each in own for disk in own_new_disks(proposal, each)),
            *own,
        ]
        for own in members.values()
    }


def refuse_to_queue(proposal: Proposal) -> None:
    for group, stacks in groups_in(proposal).items():
        if any(each.engine_plan and _is_new(each) for each in stacks):
            message = f"job group {group.name} cannot wait in the launch queue, which launches one cluster at a time"
            raise SkyiacError("usage", message, "`--retry-until-up` waits until all its tasks can be had together")


def launch_group(
    group: GroupSummary, proposal: Proposal, allow_loss: Collection[str], *, until_up: bool, agree: Agree
) -> UpResult:
    """`proposal` has the group's stacks alone. Their room under the limits is reserved in one step."""
    with holding_back(proposal):
        result = _Launch(group, proposal, allow_loss, until_up, agree).run()
    start(proposal.store, group)
    return result


@dataclass
class _Launch:
    """Each member fails over within the group's region by itself. If one finds no place there, all move."""

    group: GroupSummary
    reviewed: Proposal
    allow_loss: Collection[str]
    until_up: bool
    agree: Agree
    tried: list[Location] = field(default_factory=list)
    pauses: int = 0
    has_declined: bool = False

    @property
    def members(self) -> list[StackProposal]:
        return [each for each in self.reviewed.stacks if each.state.is_cluster]

    def run(self) -> UpResult:
        proposal = self.reviewed
        while True:
            try:
                return apply_with_failover(proposal, self.allow_loss, agree=self.agree)
            except SkyiacError as error:
                if not isinstance(error, PartlyAppliedError) and error.code not in SHORTAGES:
                    raise  # Nothing was applied, or the user has interrupted it, and the next `up` goes on.
                self._roll_back()
                failures = error.failures if isinstance(error, PartlyAppliedError) else {}
                codes = {each.code for each in failures.values()} - {"volume-not-ready"}
                self.tried.append(region_of(proposal.stacks[-1].desired.plan.placement))
                if not (codes and codes.issubset(SHORTAGES) and (following := self._next_attempt(failures.keys()))):
                    self._explain_end()
                    raise
                proposal = following

    def _roll_back(self) -> None:
        """Deletes the members that had no nodes before. No `run` has begun on them."""
        store, locks = self.reviewed.store, self.reviewed.locks

        def delete(each: StackProposal) -> None:
            if (state := locks.read(each.desired.stack)).exists and state.fingerprint != each.state.fingerprint:
                save_and_destroy(store, state, locks, outlook_for(store, state))
            for disk in own_new_disks(self.reviewed, each):
                if (state := locks.read(disk.desired.stack)).exists and not disk.state.exists:
                    destroy(store, state, locks)

        store.context.in_parallel(delete, [each for each in self.members if each.engine_plan and _is_new(each)])

    def _next_attempt(self, failed: Collection[StackId]) -> Proposal | None:
        if offers := next(self._other_regions(), None):
            self._warn(f"trying all its tasks in {region_of(offers[self.group.task].placement).infra}")
            return self._moved(offers)
        if not self.until_up:
            return None
        self.pauses += 1
        seconds = backoff(self.pauses, _FIRST_PAUSE_SECONDS) * random.uniform(1, 1.25)
        self._warn(f"trying again in {seconds:.0f} s")
        self.reviewed.store.context.interrupt.sleep(seconds)
        self.tried.clear()
        return propose_again(self.reviewed, failed, {})

    def _other_regions(self) -> Iterator[Offers]:
        """A saved plan shows no other region, so none is approved."""
        store = self.reviewed.store
        has_nodes = any(store.last_seen(each.desired.stack).has_resources for each in self.members)
        if self.reviewed.is_saved or has_nodes or self.reviewed.left_alone & {one.state.id for one in self.members}:
            return
        for offers in self.members[0].compiled.group_offers():
            if region_of(offers[self.group.task].placement) not in self.tried and self._is_approved(offers):
                yield offers

    def _is_approved(self, offers: Offers) -> bool:
        hourly = total(offer.cost.comparable for offer in offers.values())
        approved = {task: approved_hourly(each.compiled.plan) for task, each in self._by_task().items()}
        loaded = {source.stack: source.loaded for source in self.reviewed.sources.files}
        if (hourly is not None and hourly <= round(sum(approved.values()), 6)) or all(
            is_covered(offers[task], approved[task], loaded[each.desired.stack])
            for task, each in self._by_task().items()
        ):
            return True
        place = region_of(offers[self.group.task].placement).infra
        costs = "may cost more" if hourly is None else f"costs more, ${hourly:.2f}/h"
        question = f"The next region for all tasks of {self.group.name}, {place}, {costs}. Try it?"
        self.has_declined = self.has_declined or not self.agree(question)
        return not self.has_declined

    def _by_task(self) -> Mapping[str, StackProposal]:
        return {each.compiled.plan.group.task: each for each in self.members}

    def _moved(self, offers: Offers) -> Proposal:
        moved = compile_for(self.reviewed, {each.desired.stack: offers[task] for task, each in self._by_task().items()})

        def there(each: StackProposal) -> StackProposal:
            compiled = moved.get(each.desired.stack, each.compiled)
            record = replace(each.desired.record, fallbacks=[plan.to_json() for plan in compiled.fallbacks()])
            return replace(each, compiled=compiled, desired=replace(each.desired, record=record))

        return propose_again(replace(self.reviewed, stacks=tuple(map(there, self.reviewed.stacks))), (), moved)

    def _explain_end(self) -> None:
        if len(self.tried) > 1:
            self._warn(f"its tasks were tried together in {', '.join(place.infra for place in self.tried)}")
        if self.has_declined:
            self._warn("the next region costs more; `--infra` takes it")
        if any(each.engine_plan and _is_new(each) for each in self.members):
            self._warn("a job group gets all its clusters or none, so those that were new are deleted")

    def _warn(self, message: str) -> None:
        self.reviewed.store.context.on_event(Event("warning", self.group.name, message=message))


def _is_new(each: StackProposal) -> bool:
    return not each.state.outputs_of(AGENT) or isinstance(each.desired.resumes, Removing)
