"""Triggers the replacement of a preempted spot TPU, which can never run again.

Google's provider sees no change in it.
"""

from collections.abc import Set

from pydantic import BaseModel

from skyiac.provider.resource import Outputs, Resource
from skyiac.targets.gcp.api.client import connect


class LeaseInputs(BaseModel):
    node: str
    """The TPU's path in Google's API."""


class LeaseOutputs(Outputs):
    after: str = ""
    """The id of the last TPU that was preempted. The next one is made with it, and replaced when it changes."""


class Lease(Resource[LeaseInputs, LeaseOutputs]):
    inputs = LeaseInputs
    outputs = LeaseOutputs

    def create(self, inputs: LeaseInputs) -> LeaseOutputs:
        return LeaseOutputs()

    def read(self, inputs: LeaseInputs, outputs: LeaseOutputs) -> LeaseOutputs:
        is_preempted = _id_if_preempted(inputs.node) not in (None, outputs.after)
        return outputs.model_copy(
            update={"fault": "the TPU was preempted, and cannot restart" if is_preempted else None}
        )

    def update(self, old: LeaseInputs, outputs: LeaseOutputs, new: LeaseInputs) -> LeaseOutputs:
        return LeaseOutputs(after=_id_if_preempted(new.node) or outputs.after)

    def delete(self, inputs: LeaseInputs, outputs: LeaseOutputs | None) -> None:
        """Do nothing: a lease has no counterpart in the cloud."""

    def outputs_changed_by(self, changed_inputs: Set[str]) -> Set[str]:
        return {"after"}


def _id_if_preempted(path: str) -> str | None:
    with connect() as api:
        node = api.find("tpu_v2", path)
    return node["id"] if node and node["state"] in ("PREEMPTED", "TERMINATED") else None
