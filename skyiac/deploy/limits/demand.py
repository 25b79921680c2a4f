"""What a change to some stacks asks of the limits."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from skyiac.compiler.plan import ServicePlan
from skyiac.compiler.services.cost import preferred_mix
from skyiac.deploy.limits.usage import usage_of, usage_of_plan, usages_of, user_of
from skyiac.lifecycle.limits import Demand, Limits, Usage, grows, tightest
from skyiac.loader.admin_policy import current_user
from skyiac.meter import changes_user
from skyiac.state.backend import StackId
from skyiac.state.record import Record
from skyiac.state.state import StackState


def demand_of(
    changes: Sequence[tuple[StackState, Record]],
    removed: Iterable[StackState],
    limits_here: Callable[[StackState], Limits],
    replicas: Mapping[StackId, Sequence[StackState]] | None = None,
) -> Demand:
    """Returns the demand of giving each stack its new record, and of deleting the `removed` ones.

    A stack is held to the limits in its record, which were in force when it was approved, and to `limits_here`.
    A service counts with its replicas if `replicas` has those that exist. Otherwise each asks for its own room.
    """
    before, after, later_stages = usages_of(removed), {}, dict[str, Usage]()
    growing = []
    for state, record in changes:
        stack, old = str(state.id), state.record
        if old:
            has_autostopped = record.autostopped_at not in (None, old.autostopped_at)
            before[stack] = usage_of(state, has_autostopped=has_autostopped)
        keeps_user = old is not None and not changes_user(vars(old), vars(record))
        after[stack] = usage_of_plan(record.plan, user_of(state) if keeps_user else current_user())
        if old and record.summary.stopped:  # It adds nothing, even if its disks have no known price.
            before[stack] = before[stack].at_least(after[stack])
        if replicas and state.id in replicas:
            before |= usages_of(replicas[state.id])
            after[stack] = _with_replicas(after[stack], record, replicas[state.id])
        new_stages = dict(_new_stages(state, record, after[stack].user))
        later_stages |= new_stages
        if new_stages or grows(before.get(stack), after[stack]):
            growing.append((state, record))
    here = tightest(limits_here(state) for state, _ in growing)
    limits = tightest([here, *(record.limits for _, record in growing)])
    stored = [key for key, limit in limits.items() if limit != here.get(key)]
    return Demand(current_user(), limits, before, after, later_stages, stored)


def _with_replicas(front: Usage, record: Record, existing: Sequence[StackState]) -> Usage:
    """Returns the usage of a whole service once its update is over. It keeps its size, as far as its bounds allow."""
    service, usage = ServicePlan.model_validate(record.plan["service"]), front
    count = min(max(len(existing), service.scaling.fewest), service.scaling.most)
    version = record.required_service.version
    kept = [each for each in existing if each.summary.replica and each.summary.replica.version == version][:count]
    for replica in kept:
        usage = usage.plus(usage_of(replica))
    uncounted = len(kept)
    for template, wanted in preferred_mix(service.templates, service.scaling, count):
        usage = usage.plus(usage_of_plan(template.to_json(), front.user), max(wanted - uncounted, 0))
        uncounted = max(uncounted - wanted, 0)
    return usage


def _new_stages(state: StackState, record: Record, user: str) -> Iterator[tuple[str, Usage]]:
    """Yields each later stage of a pipeline that takes more than it was approved for."""
    approved = state.record.plan.get("stages", []) if state.record else []
    for index, stage in enumerate(record.plan.get("stages", [])):
        was = usage_of_plan(approved[index], user) if index < len(approved) else None
        if index > record.plan["stage"] and grows(was, usage := usage_of_plan(stage, user)):
            yield f"stage {index + 1} of {state.id}", usage
