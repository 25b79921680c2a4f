"""Splits a job group into its members, each a cluster of its own, and ties each one's plan to the group."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from skyiac.compiler.autostop import with_autodown
from skyiac.compiler.diagnostics import Diagnostics
from skyiac.compiler.model.document import Loaded
from skyiac.compiler.model.group import Group
from skyiac.compiler.model.mounts import NamedVolume
from skyiac.compiler.model.task import Task
from skyiac.compiler.placement import Choice
from skyiac.compiler.plan import GroupPlan, Plan
from skyiac.compiler.targets import target_named

GROUP_VARIABLE = "SKYPILOT_JOBGROUP_NAME"


def split(loaded: Loaded, name: str) -> Iterator[Loaded]:
    """Yield a file for each task of the group that is to be called `name`.

    Each has autodown, since nobody may be watching when the task ends.
    """
    assert loaded.group
    problems = Diagnostics()
    for task in (task for task in loaded.tasks if not (task.run or task.setup)):
        message = "this task of the job group would get a cluster of its own, and has nothing to run on it"
        problems.error(task.span(), "nothing-to-run", message, "give it a `run`, or remove it")
    problems.raise_errors()
    users = Counter(volume for task in loaded.tasks for volume in _volume_names(task))
    for task, config in zip(loaded.tasks, loaded.configs, strict=True):
        member = task.but(
            candidates=tuple(map(with_autodown, task.candidates)),
            envs=task.envs | {GROUP_VARIABLE: name},
            has_peers=loaded.group.is_connected,
            shared_volumes=tuple(sorted(volume for volume in _volume_names(task) if users[volume] > 1)),
        )
        yield replace(loaded, name=name, tasks=(member,), configs=(config,))


def _volume_names(task: Task) -> set[str]:
    disks = {disk.name for each in task.candidates for disk in each.disks if disk.name}
    return disks | {volume.name for volume in task.volumes if isinstance(volume, NamedVolume)}


def with_group(plan: Plan, loaded: Loaded, choice: Choice, diagnostics: Diagnostics) -> Plan:
    if (group := loaded.group) is None:
        return plan
    name, task = loaded.name or "", loaded.tasks[0].name or ""
    target, cloud = target_named(plan.placement.cloud), plan.placement.cloud
    problem = group.is_connected and target.why_no_peers(choice.request, plan.placement)
    if problem:
        report = diagnostics.error if group.inter_connection else diagnostics.warning
        message = f"the tasks cannot reach each other by name on {cloud}: {problem}"
        report(group.span, "no-host-names", message, "if they need not, write `inter_connection: false`")
    member = GroupPlan(
        name=name,
        task=task,
        tasks=group.tasks,
        primaries=group.primaries,
        termination_delay=group.delay_of(task),
        is_connected=group.is_connected and not problem,
        shares_host=target.shares_hosts,
    )
    _warn_of_time_limit(member, group, loaded, diagnostics)
    return plan.model_copy(update={"group": member})


def _warn_of_time_limit(member: GroupPlan, group: Group, loaded: Loaded, diagnostics: Diagnostics) -> None:
    task = loaded.tasks[0]
    if not (member.task in group.primaries or member.is_connected or member.shares_host or task.job.max_runtime):
        message = "this task cannot see the primary tasks end, so it removes itself after a day with no controller"
        hint = "`job.max_runtime` sets another limit"
        diagnostics.warning(task.span("name"), "autostop", message, hint)
