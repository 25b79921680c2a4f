"""Cuts a program's state into its clusters and volumes, and presents each as the state of one of skyiac's stacks."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

from skyiac.engine.deployment import Deployment, Resource
from skyiac.engine.secrets import without_secrets
from skyiac.engine.urns import ROOT, root_urn
from skyiac.errors import refuse_if_newer
from skyiac.labels import program_label
from skyiac.state.backend import Kind, StackId
from skyiac.state.record import Owner, Record
from skyiac.state.state import ProgramStack, StackState
from skyiac.tokens import AGENT, CLUSTER, COMPONENT_RECORD, JOB, RECORD, SERVICE, VOLUME

_RECORD_FORMAT = 1
_KINDS = {CLUSTER: Kind.CLUSTER, VOLUME: Kind.VOLUME}
_COMPONENTS = (CLUSTER, SERVICE, VOLUME)


@dataclass(frozen=True)
class Component:
    stack: ProgramStack
    kind: Kind
    name: str
    label: str
    deployment: Deployment
    """The component, and then all below it."""

    @property
    def urn(self) -> str:
        return self.deployment.resources[0].urn

    def state(self, name: str) -> StackState:
        """One that an earlier release made has no record until its next `pulumi up`."""
        parts, stack = self.deployment, StackId(self.kind, name)
        if (stored := parts.find(COMPONENT_RECORD)) is None:
            return StackState(stack, parts, self.stack)
        noted = json.loads(stored.inputs["record"])
        refuse_if_newer(noted["format"], _RECORD_FORMAT, f"the state of {self.stack}")
        plan, job = noted["plan"], parts.find(JOB)
        # The plan has only a placeholder for an env that is an output, and none may show one that is secret.
        for planned, submitted in zip(plan.get("jobs", ()), job.inputs.get("jobs", ()) if job else (), strict=False):
            planned["envs"] = without_secrets(submitted).get("envs", {})
        record = Record(noted["run"], noted["label"], Owner("project", self.stack.project), "", "", [], plan)
        as_record = replace(stored, type=RECORD, inputs={"record": record.to_text()})
        last = parts.find(AGENT) if self.kind is Kind.CLUSTER else parts.resources[0].outputs.get("handle")
        root = Resource(root_urn(self.stack.project, self.stack.name), ROOT, outputs={"applied": last and record.run})
        resources = (root, *(as_record if each is stored else each for each in parts.resources))
        return StackState(stack, replace(parts, resources=resources), self.stack)


def skyiac_parts(deployment: Deployment) -> Deployment:
    """Returns only skyiac's components and what is below them. A parent precedes its children."""
    if deployment.find(RECORD):  # skyiac drives this stack itself.
        return Deployment()
    inside: set[str] = set()
    for each in deployment.resources:
        if each.type in _COMPONENTS or each.parent in inside:
            inside.add(each.urn)
    pending = tuple(each for each in deployment.pending if each.resource.parent in inside)
    return Deployment(tuple(each for each in deployment.resources if each.urn in inside), pending)


def components_of(stack: ProgramStack, parts: Deployment) -> list[Component]:
    """A service's front and replicas are clusters."""
    resources, pending = parts.resources, parts.pending
    services = {each.urn: each for each in resources if each.type == SERVICE}
    found = []
    for top in (each for each in resources if each.type in _KINDS and not each.is_replaced):
        below = _with_descendants(top, resources)
        urns = {each.urn for each in below}
        own = Deployment(below, tuple(each for each in pending if each.resource.parent in urns))
        if record := own.find(COMPONENT_RECORD):
            noted = json.loads(record.inputs["record"])
            name, label = noted["plan"]["name"], noted["label"]
        else:
            labelled = services.get(top.parent or "", top).name
            name, label = f"{stack.name}-{top.name}", program_label(*stack, labelled)
        found.append(Component(stack, _KINDS[top.type], name, label, own))
    return found


def _with_descendants(top: Resource, resources: Sequence[Resource]) -> tuple[Resource, ...]:
    found, urns = [top], {top.urn}
    for each in resources:
        if each.parent in urns and each.type not in _COMPONENTS:  # A program may make one the parent of another.
            found.append(each)
            urns.add(each.urn)
    return tuple(found)
