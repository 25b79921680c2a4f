"""Applies the proposal of an `up`: its clusters in launch order, with those that must wait left in the queue."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from skyiac.compiler.plan import Plan
from skyiac.deploy.apply.failover import Agree, apply_with_failover, own_new_disks
from skyiac.deploy.apply.history import recorded_apply
from skyiac.deploy.apply.update import PartlyAppliedError, UpResult
from skyiac.deploy.clusters.agents import ask_agents
from skyiac.deploy.clusters.observe import observe_after
from skyiac.deploy.groups.launch import groups_in, launch_group, refuse_to_queue
from skyiac.deploy.launch_queue.approved import approved_offers, describe_launch, keep_files
from skyiac.deploy.launch_queue.contenders import Wanted, read_holds
from skyiac.deploy.launch_queue.disks import deferred_disks
from skyiac.deploy.launch_queue.enqueue import Enqueuer
from skyiac.deploy.limits.check import read_totals, refuse_if_over
from skyiac.deploy.limits.latest import write_latest_limits
from skyiac.deploy.limits.wording import OVER_LIMIT
from skyiac.deploy.losses import guard
from skyiac.deploy.preview.engine_preview import StackProposal
from skyiac.deploy.preview.limits import demand_for, limits_of
from skyiac.deploy.preview.proposal import Proposal
from skyiac.deploy.preview.removal import Removal
from skyiac.engine.failures import SHORTAGES
from skyiac.errors import SkyiacError
from skyiac.lifecycle.launch_order import Contender
from skyiac.lifecycle.limits import Demand, tightest, totals_for
from skyiac.lifecycle.observation import NOT_ASKED, Nodes
from skyiac.lifecycle.records import after_failure
from skyiac.state.backend import StackId
from skyiac.state.group_summary import GroupSummary
from skyiac.tokens import AGENT

REASONS_TO_WAIT = (*SHORTAGES, OVER_LIMIT)


def apply_in_order(
    proposal: Proposal,
    allow_loss: Collection[str],
    *,
    queue: bool = False,
    until_up: bool = False,
    agree: Agree = lambda question: False,
    command: str = "up",
) -> UpResult:
    """`apply_with_failover`, in launch order. A cluster that is queued already may wait even without `queue`.

    It is recorded in the history as `command`.
    """
    guard(proposal.preview.changes, allow_loss)
    with recorded_apply(proposal, command) as recorded:
        return _in_order(recorded, allow_loss, queue=queue, until_up=until_up, agree=agree)


def _in_order(
    proposal: Proposal, allow_loss: Collection[str], *, queue: bool, until_up: bool, agree: Agree
) -> UpResult:
    if groups := groups_in(proposal):
        return _with_groups(proposal, groups, allow_loss, queue=queue, until_up=until_up, agree=agree)
    changed = [each for each in proposal.stacks if each.engine_plan and each.state.is_cluster]
    asked = [each for each in changed if queue or each.state.queued]
    limits = tightest(map(limits_of, proposal.sources.files))
    if limits or asked:  # What it queues must not be bound by an earlier `up`'s limits.
        write_latest_limits(proposal.store.backend, limits)
    are_off = proposal.store.context.in_parallel(lambda each: _can_wait(proposal, each), asked)
    may_wait = {each.desired.stack for each, is_off in zip(asked, are_off, strict=True) if is_off}
    launches = [each for each in changed if each.desired.stack in may_wait or _needs_nodes(each)]
    running = [each for each in asked if each.desired.stack not in may_wait]
    try:
        return _Up(proposal, allow_loss, may_wait, until_up, agree).run(launches)
    except SkyiacError as error:
        if error.code in REASONS_TO_WAIT and running:
            error.hint = "; ".join(filter(None, (error.hint, *map(_why_not_queued, running))))
        raise


def _with_groups(
    proposal: Proposal,
    groups: Mapping[GroupSummary, Sequence[StackProposal]],
    allow_loss: Collection[str],
    *,
    queue: bool,
    until_up: bool,
    agree: Agree,
) -> UpResult:
    """Applies each job group after all that is as urgent. One that fails stops none of the others."""
    if queue:
        refuse_to_queue(proposal)
    else:
        refuse_if_over(proposal.store, read_totals(proposal.store, proposal.demand))
    grouped = {each.desired.stack for stacks in groups.values() for each in stacks}
    left = [each for each in proposal.stacks if each.desired.stack not in grouped]
    results, failures = [], dict[StackId, SkyiacError]()

    def attempt(step: Callable[..., UpResult], stacks: Sequence[StackProposal]) -> None:
        try:
            results.append(step(_Part.of(proposal, stacks), allow_loss, until_up=until_up, agree=agree))
        except PartlyAppliedError as error:
            failures.update(error.failures)

    def apply_ungrouped(stacks: Sequence[StackProposal]) -> None:
        attempt(partial(_in_order, queue=queue), [each for each in stacks if _has_its_volumes(each, failures)])

    for group, stacks in sorted(groups.items(), key=lambda item: _priority(item[1])):
        later = _less_urgent(proposal, left, _priority(stacks))
        apply_ungrouped([each for each in left if each.desired.stack not in later])
        left = [each for each in left if each.desired.stack in later]
        if all(_has_its_volumes(each, failures) for each in stacks):
            attempt(partial(launch_group, group), stacks)
    if left:
        apply_ungrouped(left)
    if failures:
        raise PartlyAppliedError(failures)
    if proposal.removals:
        apply_with_failover(replace(proposal, stacks=()), allow_loss)
    jobs = {name: ids for each in results for name, ids in each.jobs.items()}
    return UpResult(proposal.preview, jobs, {name: why for each in results for name, why in each.pending.items()})


def _priority(stacks: Sequence[StackProposal]) -> float:
    """Returns that of the most urgent cluster."""
    return min(Contender.of(plan, ()).priority for each in stacks if isinstance(plan := each.desired.plan, Plan))


def _less_urgent(proposal: Proposal, stacks: Sequence[StackProposal], priority: float) -> set[StackId]:
    """Returns the launches that come after `priority`, with the disks that are made for them."""
    launches = (each for each in stacks if each.engine_plan and each.state.is_cluster and _needs_nodes(each))
    later = (each for each in launches if _priority([each]) > priority)
    return {one.desired.stack for each in later for one in (each, *own_new_disks(proposal, each))}


def _has_its_volumes(each: StackProposal, failures: dict[StackId, SkyiacError]) -> bool:
    """If not, it is added to `failures`."""
    if lacking := next((volume for volume in each.desired.mounted if volume in failures), None):
        failures[each.desired.stack] = SkyiacError("volume-not-ready", f"not applied, since {lacking} failed")
    return lacking is None


def _needs_nodes(each: StackProposal) -> bool:
    if each.desired.resumes or not each.state.outputs_of(AGENT):
        return True
    return each.state.cluster_plan.placement != each.desired.plan.placement


def _can_wait(proposal: Proposal, each: StackProposal) -> bool:
    """Whether nothing of the cluster runs, so that its preview still holds when its turn comes."""
    store, state = proposal.store, each.state
    if each.desired.stored_as != each.desired.stack:
        return False
    if state.queued or each.desired.resumes or not state.outputs_of(AGENT):
        return True
    nodes = observe_after(store, state, ask_agents(store, [state]).get(state.id.name, NOT_ASKED)).nodes
    return isinstance(nodes, Nodes) and nodes.are_all_off


def _why_not_queued(each: StackProposal) -> str:
    name = each.desired.stack.name
    if each.desired.stored_as != each.desired.stack:
        return f"{name} is not queued, since it is being renamed"
    return f"{name} is not queued, since it is running: run this again later, or once it has stopped"


@dataclass(frozen=True)
class _Part(Proposal):
    """Some stacks of a proposal."""

    pruned: tuple[Removal, ...] = ()
    """What is deleted after the last part. Its room under the limits counts as free, as it does for the whole."""

    @classmethod
    def of(cls, whole: Proposal, stacks: Sequence[StackProposal]) -> "_Part":
        return replace(cls(**vars(whole)), stacks=tuple(stacks), removals=(), pruned=whole.removals)

    @property
    def demand(self) -> Demand:
        return demand_for(self.store, self.sources, self.stacks, self.pruned)


@dataclass
class _Up:
    proposal: Proposal
    allow_loss: Collection[str]
    may_wait: Collection[StackId]
    until_up: bool
    agree: Agree
    started_at: float = field(default_factory=time.time)
    jobs: dict[str, tuple[int, ...]] = field(default_factory=dict)
    pending: dict[str, str] = field(default_factory=dict)
    failures: dict[StackId, SkyiacError] = field(default_factory=dict)

    def run(self, launches: Sequence[StackProposal]) -> UpResult:
        proposal, left = self.proposal, list(launches)
        with_launches = {each.desired.stack for launch in launches for each in self._with_disks(launch)}
        rest = [each for each in proposal.stacks if each.desired.stack not in with_launches]
        going, holds = self._take_turns(left)
        if not self.may_wait and len(going) == len(left):
            return apply_with_failover(proposal, self.allow_loss, until_up=self.until_up, agree=self.agree)
        self._refuse_if_hopeless(launches)
        while going or rest:
            self._apply([*rest, *(each for launch in going for each in self._with_disks(launch))])
            left, rest = [each for each in left if not any(each is launch for launch in going)], []
            going, holds = self._take_turns(left)
        proposal.store.context.in_parallel(lambda each: self._enqueue(each, holds[each.desired.stack.name]), left)
        proposal.store.context.interrupt.check()
        if self.failures:
            raise PartlyAppliedError(self.failures)
        if proposal.removals:
            apply_with_failover(replace(proposal, stacks=()), self.allow_loss)
        return UpResult(proposal.preview, self.jobs, self.pending)

    def _refuse_if_hopeless(self, launches: Sequence[StackProposal]) -> None:
        """Raises before anything is changed if a limit refuses what cannot wait, or could never allow what can."""
        proposal, store = self.proposal, self.proposal.store
        waiting = [self._with_disks(each) for each in launches if each.desired.stack in self.may_wait]
        for stacks in waiting:
            alone = totals_for(replace(proposal, stacks=tuple(stacks), removals=()).demand, {})
            refuse_if_over(store, [total for total in alone if total.can_never_fit])
        later = {each.desired.stack for stacks in waiting for each in stacks}
        rest = replace(proposal, stacks=tuple(each for each in proposal.stacks if each.desired.stack not in later))
        refuse_if_over(store, read_totals(store, rest.demand))

    def _with_disks(self, launch: StackProposal) -> list[StackProposal]:
        return [*deferred_disks(self.proposal, launch), launch]

    def _take_turns(self, launches: Sequence[StackProposal]) -> tuple[list[StackProposal], dict[str, str]]:
        """Returns those to launch now, and the reason of each that the launch queue holds back."""
        if len(launches) < 2 and not self.may_wait:
            return list(launches), {}
        wanted = list(map(self._wanted, launches))
        waiting = {each.state.id.name for each in wanted if each.state.id in self.may_wait}
        holds = read_holds(self.proposal.store, wanted, passed=self.proposal.locks) if waiting else {}
        reasons = {name: holds[name].reason for name in waiting & holds.keys()}
        free = [
            (launch, each.contender)
            for launch, each in zip(launches, wanted, strict=True)
            if each.plan.name not in reasons
        ]
        going = [launch for launch, own in free if not any(own.is_behind(other) for _, other in free)]
        return going, reasons

    def _wanted(self, each: StackProposal) -> Wanted:
        assert isinstance(each.desired.plan, Plan)
        offers, disks = approved_offers(self.proposal, each), deferred_disks(self.proposal, each)
        records = [disk.desired.record for disk in disks]
        return Wanted(each.state, each.desired.plan, each.desired.record, offers, self._queued_at(each), records)

    def _queued_at(self, each: StackProposal) -> float:
        return each.state.queued.at if each.state.queued else self.started_at

    def _apply(self, stacks: Sequence[StackProposal]) -> None:
        stacks = [each for each in stacks if _has_its_volumes(each, self.failures)]
        part, failures = _Part.of(self.proposal, stacks), dict[StackId, SkyiacError]()
        waits = any(each.desired.stack in self.may_wait for each in stacks)  # Rather than retry, or pay more.
        try:
            apply_with_failover(
                part,
                self.allow_loss,
                until_up=self.until_up and not waits,
                agree=lambda text: not waits and self.agree(text),
            )
        except PartlyAppliedError as error:
            failures = dict(error.failures)
        except SkyiacError as error:
            if error.code != OVER_LIMIT:
                raise
            failures = {each.desired.stack: error for each in stacks if each.engine_plan and not self._is_done(each)}
        clusters = [each for each in stacks if each.state.is_cluster]
        self.proposal.store.context.in_parallel(lambda each: self._conclude(each, failures), clusters)
        self.failures |= failures

    def _is_done(self, each: StackProposal) -> bool:
        state = self.proposal.store.last_seen(each.desired.stack)
        return state.is_complete and state.required_record.run == each.desired.record.run

    def _conclude(self, each: StackProposal, failures: dict[StackId, SkyiacError]) -> None:
        """Notes a cluster's jobs, or queues it and takes it out of `failures`."""
        stack, own = each.desired.stack, [one.desired.stack for one in self._with_disks(each)]
        if (error := next((failures[one] for one in own if one in failures), None)) is None:
            if stack not in self.proposal.left_alone and (state := self.proposal.store.last_seen(stack)).record:
                self.jobs[stack.name] = state.own_jobs
        elif stack in self.may_wait and error.code in REASONS_TO_WAIT:
            for one in own:
                failures.pop(one, None)
            self._enqueue(each, error.message, is_shortage=error.code in SHORTAGES)

    def _enqueue(self, each: StackProposal, reason: str, *, is_shortage: bool = False) -> None:
        if not _has_its_volumes(each, self.failures):
            return
        proposal, desired = self.proposal, each.desired
        launch = describe_launch(proposal, each, self.allow_loss, self._queued_at(each), reason)
        if is_shortage:
            launch = after_failure(launch, reason, time.time(), is_shortage=True)
        try:
            keep_files(proposal.store, each, launch)
            Enqueuer(proposal.store, proposal.locks, desired, each.state, each.encryption).put(launch)
            keep_files(proposal.store, each, launch)  # Another command may have found them unused meanwhile.
            self.pending[desired.stack.name] = reason
        except SkyiacError as error:
            self.failures[desired.stack] = error
