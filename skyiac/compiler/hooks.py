"""Lowers what runs or is sent on an event: a job's notifications and callback, and a cluster's hooks."""

from collections.abc import Sequence

from skyiac.compiler.diagnostics import Diagnostics
from skyiac.compiler.model.config import Config, Hook
from skyiac.compiler.model.document import Loaded
from skyiac.compiler.model.resources import Resources
from skyiac.compiler.model.task import Task
from skyiac.compiler.plan import HookPlan, Notifications, Plan

_PREEMPTION_SECONDS = 25


def with_hooks(
    plan: Plan, loaded: Loaded, tasks: Sequence[Task], resources: Resources, diagnostics: Diagnostics
) -> Plan:
    """Return the plan with its hooks, and with the notifications of its jobs. `tasks` has one for each job."""
    each = tuple(map(lower_notifications, tasks))
    notifications = each if any(one != Notifications() for one in each) else ()
    hooks = (*_from_config(loaded.configs, diagnostics), *_from_autostop(resources, diagnostics))
    return plan.model_copy(update={"notifications": notifications, "hooks": hooks})


def lower_notifications(task: Task) -> Notifications:
    callback = (task.event_callback or "").strip() or None
    return Notifications(notify=task.job.notify and task.job.notify.events, event_callback=callback)


def _from_config(configs: Sequence[Config], diagnostics: Diagnostics) -> list[HookPlan]:
    """The tasks of a pipeline share the cluster, so a hook that several of them have runs once."""
    hooks: list[Hook] = []
    for config in configs:
        hooks += [hook for hook in config.hooks if hook not in hooks]
    for hook in hooks:
        if "preemption" in hook.events and hook.timeout > _PREEMPTION_SECONDS and hook.node.get("timeout"):
            message = f"on `preemption`, all hooks together get {_PREEMPTION_SECONDS} s, since the node is then gone"
            diagnostics.note(hook.span("timeout"), "hook-timeout", message)
    return [HookPlan(run=hook.run, events=hook.events, timeout=hook.timeout) for hook in hooks]


def _from_autostop(resources: Resources, diagnostics: Diagnostics) -> list[HookPlan]:
    autostop = resources.autostop
    if autostop and autostop.hook:
        timeout = autostop.hook_timeout or Hook.model_fields["timeout"].default
        return [HookPlan(run=autostop.hook, events=("down" if autostop.down else "stop",), timeout=timeout)]
    if autostop and autostop.hook_timeout:
        diagnostics.note(autostop.span("hook_timeout"), "ignored-key", "`hook_timeout` has no effect without `hook`")
    return []
