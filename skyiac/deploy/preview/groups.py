"""What an `up` does with the members of the job groups that its files describe."""

import secrets
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from skyiac.compiler.plan import Plan, VolumePlan
from skyiac.compiler.stages import is_same_task
from skyiac.deploy.clusters.members import is_member, observe_members, stack_of
from skyiac.deploy.preview.draft import Request
from skyiac.deploy.preview.sources import Source, Sources
from skyiac.lifecycle.group import what_to_rerun
from skyiac.state.backend import Kind, StackId
from skyiac.state.group_summary import GroupSummary
from skyiac.state.locks import Locks
from skyiac.state.name_clashes import is_from_another_file, name_clash
from skyiac.state.ownership import Principal
from skyiac.state.state import StackState
from skyiac.state.store import Store


@dataclass
class GroupsToApply:
    labels: dict[StackId, str] = field(default_factory=dict)
    """Each member's `Record.group_label`."""
    again: set[StackId] = field(default_factory=set)
    left_alone: set[StackId] = field(default_factory=set)
    """Those whose job has ended, and is not to run again."""

    def request_for(self, stack: StackId, request: Request) -> Request:
        return replace(request, rerun=True, replace_job=True) if stack in self.again else request


def members_by_group(sources: Sources) -> dict[str, list[Source]]:
    groups: dict[str, list[Source]] = {}
    for source in sources.files:
        if source.loaded.group and not source.is_implied:
            groups.setdefault(source.loaded.name or "", []).append(source)
    return groups


def plan_groups(
    store: Store,
    request: Request,
    sources: Sources,
    states: Mapping[StackId, StackState],
    plans: Mapping[StackId, Plan | VolumePlan],
) -> GroupsToApply:
    found = GroupsToApply()
    for name, members in members_by_group(sources).items():
        asked = {
            plan.group.task: plan for each in members if isinstance(plan := plans[each.stack], Plan) and plan.group
        }
        group = GroupSummary.from_json(next(iter(asked.values())).to_json()["group"])
        stacks = {task: stack_of(group, task) for task in group.tasks}
        known = {task: states[stack] for task, stack in stacks.items() if is_member(states[stack], name)}
        labels = (state.required_record.group_label for state in known.values())
        found.labels |= dict.fromkeys(stacks.values(), next(filter(None, labels), secrets.token_hex(6)))
        changed = [task for task, state in known.items() if not is_same_task(asked[task], state.cluster_plan)]
        observed = observe_members(store, known, holds_locks=True)
        rerun = what_to_rerun(group, observed, changed, is_forced=request.rerun, retries=not sources.is_directory)
        found.again |= {stacks[task] for task in rerun.again}
        found.left_alone |= {stacks[task] for task in rerun.left_alone}
    return found


def former_members(
    store: Store, request: Request, sources: Sources, principal: Principal, locks: Locks
) -> Iterator[StackState]:
    """Yields the clusters of the tasks that a group's file no longer has. Raises if one is another file's."""
    if not (groups := members_by_group(sources)):
        return
    described = {source.stack for source in sources.files}
    for found in store.read_all(Kind.CLUSTER):
        group = found.summary.group if found.record else None
        if group and group.name in groups and found.id not in described and (state := locks.read(found.id)).record:
            _require_own(store, request, groups[group.name], principal, state)
            yield state


def _require_own(
    store: Store, request: Request, members: Sequence[Source], principal: Principal, state: StackState
) -> None:
    directory = store.context.directory
    principal.owner_after(state, take_over=request.take_over)
    named_in = directory if request.cluster else None
    if is_from_another_file(state, directory / members[0].file, principal, named_in=named_in) and not request.take_over:
        raise name_clash(state)
