"""A pod, as a node. The StatefulSet creates it. This resource waits for it, and reports early why it cannot start."""

from collections.abc import Set
from typing import Any

from pydantic import BaseModel

from skyiac.errors import SkyiacError
from skyiac.provider.resource import Outputs, Resource
from skyiac.remote.node import Node
from skyiac.remote.transport import UnreachableError
from skyiac.targets.kubernetes.api import diagnosis
from skyiac.targets.kubernetes.api.client import Json
from skyiac.targets.kubernetes.api.diagnosis import Category, Problem
from skyiac.targets.kubernetes.api.pod import Pod, owner_of
from skyiac.targets.kubernetes.compile import startup

_DESCRIBE = f"import os; print(os.environ['HOME'], open('{startup.STATE_DIRECTORY}/id').read())"


class PodInputs(BaseModel):
    context: str
    namespace: str
    stateful_set: str
    rank: int
    owner: str
    revision: str
    """A value that changes whenever the pod is replaced."""
    scheduling_seconds: float | None = None
    admission_seconds: float | None = None

    @property
    def pod(self) -> Pod:
        proofs = (startup.PYTHON, f"{startup.KEYS_DIRECTORY}/{startup.owner_file(self.owner)}")
        place = (self.context, self.namespace, self.stateful_set, self.rank)
        return Pod(*place, startup.CONTAINER, startup.PYTHON, self.owner, proofs)


class PodOutputs(Outputs):
    node: dict[str, Any]
    ip: str


class PodNode(Resource[PodInputs, PodOutputs]):
    inputs = PodInputs
    outputs = PodOutputs
    replace_on = frozenset({"context", "namespace", "stateful_set"})
    ignored = frozenset({"scheduling_seconds", "admission_seconds"})

    def create(self, inputs: PodInputs) -> PodOutputs:
        limits: dict[Category, float | None] = {
            "scheduling": inputs.scheduling_seconds,
            "admission": inputs.admission_seconds,
        }
        timeout = {category: seconds for category, seconds in limits.items() if seconds is not None}
        return _describe(inputs.pod, inputs.pod.wait(timeout, self.context.report))

    def read(self, inputs: PodInputs, outputs: PodOutputs) -> PodOutputs | None:
        found = inputs.pod.status()
        if found in (diagnosis.GONE, diagnosis.SCALED_DOWN):
            return None
        if isinstance(found, Problem):
            return outputs.model_copy(update={"fault": f"pod {inputs.pod.name} is not running: {found.message}"})
        try:
            now = _describe(inputs.pod, found)
        except UnreachableError as error:
            return outputs.model_copy(update={"fault": error.message})
        if now.node["incarnation"] != outputs.node["incarnation"]:
            return outputs.model_copy(update={"fault": f"pod {inputs.pod.name} came back without its files"})
        return outputs.model_copy(update={"ip": now.ip})

    def delete(self, inputs: PodInputs, outputs: PodOutputs | None) -> None:
        """Refuse if the StatefulSet belongs to another stack, since it is deleted next, by its name alone."""
        pod = inputs.pod
        if (found := pod.api.get(pod.set_path)) and owner_of(found) != inputs.owner:
            message = f"this cluster's pods are gone, and someone else's StatefulSet is now called {pod.stateful_set}"
            raise SkyiacError("name-taken", message, "skyiac leaves that alone; try again once it has been deleted")

    def outputs_changed_by(self, changed_inputs: Set[str]) -> Set[str]:
        return {"node", "ip"}


def _describe(pod: Pod, running: Json) -> PodOutputs:
    name = f"{pod.name}.{pod.stateful_set}.{pod.namespace}.svc"
    node = Node("kubernetes", pod.to_json(), name, startup.PYTHON, "", startup.AGENT_DIRECTORY)
    result = node.connect().run([startup.PYTHON, "-ISc", _DESCRIBE])
    if result.code:
        raise UnreachableError(f"Python fails in pod {pod.name}: {result.stderr.strip()}")
    home, disk = result.stdout.decode().split()
    return PodOutputs(node=node.to_json() | {"home": home, "incarnation": disk}, ip=running["status"]["podIP"])
