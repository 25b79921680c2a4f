"""The resource that says which replicas a service has. The program declares a cluster for each of its outputs.

A program cannot read its own state, and may not name a resource after a secret. So this counts the versions, and gives
a new version new ids. Pulumi then creates the new clusters first, and deletes the old ones only if all went well.
"""

from collections.abc import Mapping, Set
from contextlib import suppress
from typing import Any

from pydantic import BaseModel, Field

from skyiac.client.service import front as front_client
from skyiac.client.service.messages import ReplicaHealth
from skyiac.client.service.ports import free_port
from skyiac.errors import SkyiacError
from skyiac.provider.resource import Outputs, Resource
from skyiac.provider.wire import UNKNOWN
from skyiac.remote.node import Node


class ReplicaSetInputs(BaseModel):
    template: str
    """A digest of what a replica is and runs."""
    values: dict[str, Any] = Field(default_factory=dict, repr=False)
    """What the replicas are given beside their plan: secrets, and other resources' outputs."""
    count: int
    room: int | None = None
    """The most replicas that can exist together."""
    hosts: list[str] = Field(default_factory=list)
    """Where they can go, if each needs hosts of its own."""
    front: dict[str, Any] | None = None
    """The front's node."""


class Member(BaseModel):
    id: int
    version: int
    port: int
    """One that was free on this machine."""
    host: str = ""


class ReplicaSetOutputs(Outputs):
    version: int = 1
    last_id: int = 0
    replicas: list[Member] = Field(default_factory=list)


class ReplicaSet(Resource[ReplicaSetInputs, ReplicaSetOutputs]):
    inputs = ReplicaSetInputs
    outputs = ReplicaSetOutputs
    ignored = frozenset({"front", "room"})

    def create(self, inputs: ReplicaSetInputs) -> ReplicaSetOutputs:
        return next_replicas(ReplicaSetOutputs(), inputs, is_new_version=False, may_serve=False)

    def read(self, inputs: ReplicaSetInputs, outputs: ReplicaSetOutputs) -> ReplicaSetOutputs:
        return outputs

    def update(self, old: ReplicaSetInputs, outputs: ReplicaSetOutputs, new: ReplicaSetInputs) -> ReplicaSetOutputs:
        is_new_version = (old.template, old.values) != (new.template, new.values)
        healths = _ask_front(new.front)
        usable = outputs.model_copy(update={"replicas": _not_retired(outputs, healths)})
        return next_replicas(usable, new, is_new_version=is_new_version, may_serve=_may_serve(usable, healths))

    def needs_update(self, outputs: ReplicaSetOutputs, new: dict[str, object]) -> bool:
        front = new.get("front")
        return isinstance(front, dict) and _not_retired(outputs, _ask_front(front)) != outputs.replicas

    def delete(self, inputs: ReplicaSetInputs, outputs: ReplicaSetOutputs | None) -> None:
        pass

    def outputs_changed_by(self, changed_inputs: Set[str]) -> Set[str]:
        return {"version", "last_id", "replicas"}

    def preview_outputs(
        self, outputs: ReplicaSetOutputs, old: Mapping[str, Any], new: Mapping[str, Any]
    ) -> Mapping[str, object]:
        """Take a value that is not known yet for a changed one."""
        known = {name: value for name, value in new.items() if value != UNKNOWN}
        known |= {"values": {UNKNOWN: None}} if new.get("values") == UNKNOWN else {}
        after = self.update(ReplicaSetInputs.model_validate(old), outputs, ReplicaSetInputs.model_validate(known))
        return after.model_dump(mode="json", exclude={"fault"})


def next_replicas(
    before: ReplicaSetOutputs, wanted: ReplicaSetInputs, *, is_new_version: bool, may_serve: bool
) -> ReplicaSetOutputs:
    """Return the replicas after an edit.

    Those that a failed update left running serve nothing, so they take the next version in place, and do not pile up.
    """
    version, places = before.version + is_new_version, wanted.hosts or [""]
    staying = [] if is_new_version and may_serve else [each for each in before.replicas if each.host in places]
    kept = [each.model_copy(update={"version": version}) for each in staying[: wanted.count]]
    needed = wanted.count - len(kept)
    # The old ones are deleted last, so they keep their room throughout.
    free = [host for host in wanted.hosts if host not in {each.host for each in before.replicas}]
    if not wanted.hosts:
        free = [""] * (needed if wanted.room is None else wanted.room - len(before.replicas))
    if needed > len(free):
        message = f"new replicas start beside the old ones, and there is room for {len(free)} of the {needed}"
        raise SkyiacError("does-not-fit", message, "make room, or first apply it with `replicas: 0`")
    added = [
        Member(id=number, version=version, port=free_port(), host=host)
        for number, host in enumerate(free[:needed], before.last_id + 1)
    ]
    return ReplicaSetOutputs(version=version, last_id=before.last_id + needed, replicas=[*kept, *added])


def _ask_front(front: Mapping[str, Any] | None) -> Mapping[int, ReplicaHealth] | None:
    with suppress(SkyiacError):
        if front and not (report := front_client.report(Node.from_json(front))).problem:
            return report.replicas
    return None


def _not_retired(replicas: ReplicaSetOutputs, healths: Mapping[int, ReplicaHealth] | None) -> list[Member]:
    """Return the replicas but those that `Routes` has left to their autodown."""
    retired = {number for number, each in (healths or {}).items() if each.traffic == "draining"}
    return [each for each in replicas.replicas if each.id not in retired]


def _may_serve(replicas: ReplicaSetOutputs, healths: Mapping[int, ReplicaHealth] | None) -> bool:
    """Return False only if the front says that none of them has taken traffic."""
    if healths is None:
        return True
    found = (healths.get(each.id) for each in replicas.replicas)
    return any(each and each.traffic != "standby" and each.has_been_ready for each in found)
