"""The record of a component in a user's own program: skyiac's commands read it, and it guards the cluster."""

import asyncio
import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import pulumi

from skyiac.compiler.plan import Plan, VolumePlan
from skyiac.components.resources import PluginResource
from skyiac.components.targets import ResourceOwner, resources_for
from skyiac.tokens import BUCKET, COMPONENT_RECORD, REMOVAL_GUARD

_FORMAT = 1
_REPLACE_NOTHING = (
    "num_nodes",
    "resources.autostop",
    "resources.labels",
    "resources.max_hourly_cost",
    "resources.ports",
)


def declare_record(
    plan: Plan | VolumePlan, owner: ResourceOwner, guarded: pulumi.Input[Mapping[str, str]] | None = None
) -> PluginResource:
    if isinstance(plan, Plan):  # No controller tends a service here, so its front and replicas are plain clusters.
        plan = plan.model_copy(update={"service": None, "replica": None, "runners_up": ()})
    run = _digest(plan.to_json())
    text = json.dumps({"format": _FORMAT, "run": run, "label": owner.label, "plan": plan.to_json()}, sort_keys=True)
    inputs, options = {"record": text, "guarded": guarded}, pulumi.ResourceOptions(parent=owner.parent)
    return PluginResource(COMPONENT_RECORD, f"{owner.name}-record", inputs, (), options)


class Guard:
    """Puts a cluster's record before its other resources, and a `RemovalGuard` after them.

    The record lists what must stay as it is, and refuses an edit of that before any other step.
    """

    def __init__(self, plan: Plan, *, allow_loss: bool) -> None:
        self._plan = plan
        self._allow_loss = allow_loss
        self._record: PluginResource | None = None
        self._guarded = guarded_settings(plan)
        self._parts: list[pulumi.Resource] = []

    @contextmanager
    def around(self, owner: ResourceOwner) -> Iterator[None]:
        """The record waits for the end of the block, when all that it guards is known."""
        complete: asyncio.Future[Mapping[str, str]] = asyncio.Future()
        self._record = declare_record(self._plan, owner, None if self._allow_loss else complete)
        try:
            yield
            inputs = {"cluster": owner.name, "allow_loss": self._allow_loss}
            options = pulumi.ResourceOptions(parent=owner.parent, depends_on=list(self._parts))
            PluginResource(REMOVAL_GUARD, f"{owner.name}-guard", inputs, (), options)
        except Exception as error:
            complete.set_exception(error)
            raise
        complete.set_result(self._guarded)

    def transform(self, resource: pulumi.ResourceTransformationArgs) -> pulumi.ResourceTransformationResult | None:
        if self._record is None:
            return None
        inputs = resource.props if isinstance(resource.props, Mapping) else vars(resource.props)
        guarded = guarded_parts(self._plan.placement.cloud, resource.type_, resource.name, inputs)
        self._guarded |= guarded
        self._parts.append(resource.resource)
        more = pulumi.ResourceOptions(depends_on=[self._record])
        return pulumi.ResourceTransformationResult(resource.props, pulumi.ResourceOptions.merge(resource.opts, more))


def guarded_parts(cloud: str, type_token: str, name: str, inputs: Mapping[str, Any]) -> dict[str, str]:
    """Returns what must not change of a resource: a value for each loss. The keys complete "this update would"."""
    target = resources_for(cloud)
    ends_with_cluster = type_token == BUCKET and not inputs.get("persistent")
    if not (ends_with_cluster or target.loss(type_token, "delete", (), inputs)):
        return {}
    restarting = (key for key in inputs if target.loss(type_token, "update", [key], inputs) == "work")
    return {f"delete {name}": type_token} | {f"change `{key}` of {name}": _digest(inputs[key]) for key in restarting}


def guarded_settings(plan: Plan) -> dict[str, str]:
    """As `guarded_parts`, for the settings that are no resource of their own."""
    paths = (key.removeprefix("volumes.") for key in plan.choices if key.startswith("volumes."))
    guarded = {f"unmount {path}": "" for path in paths}
    guarded |= {f"unmount {each.volume} from {each.path}": "" for each in plan.mounts}
    # Only a cloud's own plugin knows which edits replace a node, and it is asked after the record.
    shape = {key: value for key, value in plan.choices.items() if key not in _REPLACE_NOTHING}
    guarded["change the place, size, image or mounts of its nodes"] = _digest([shape, plan.placement.instance_type])
    if not (plan.autostop and plan.autostop.down):
        guarded["have autodown delete the nodes"] = ""
    if not (plan.autostop and plan.autostop.wait_for == "none"):
        guarded["have autostop end running jobs"] = ""
    return guarded


def _digest(value: object) -> str:
    """An output counts as unchanged: the record comes first, and so cannot wait for one."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=lambda _: None).encode()).hexdigest()[:16]
