"""What the components ask of a target."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import pulumi

from skyiac.client.contents import RemotePath
from skyiac.compiler.plan import Plan, VolumePlan
from skyiac.errors import SkyiacError
from skyiac.targets import spec_for

Json = Mapping[str, Any]
Loss = Literal["results", "data", "work", "scratch"]
"""`results` are what jobs left on a node, so none until one has run. `data` is whatever a volume holds.
`work` is that of unfinished jobs, on a node that restarts. `scratch` is what instance disks hold."""
Halt = Literal["stopped", "preempted", "powered off"]
"""`stopped` is what somebody meant, and so is left alone. So is a node that was `powered off` from within, unless it is
a worker that `halts_without_head`."""
Scope = Literal["zone", "region", "cloud"]


class ShortageError(SkyiacError):
    """No capacity or no quota for a kind of node, anywhere in `scope`."""

    def __init__(self, code: str, message: str, hint: str, scope: Scope) -> None:
        super().__init__(code, message, hint)
        self.scope = scope


@dataclass(frozen=True)
class ResourceOwner:
    """Where in the program a target's resources go."""

    name: str
    """Starts the Pulumi name of each."""
    label: str
    """Twelve hex digits, unique to the backend and stack. Only what carries it may be adopted, changed or deleted."""
    parent: pulumi.Resource
    secrets: Mapping[str, pulumi.Input[str]] = field(default_factory=dict, repr=False)
    """The task's, for a target that has a store of its own for them."""


@dataclass(frozen=True)
class Machines:
    """A target's nodes, by rank. Each value is JSON, since it becomes an input of `Agent` and `Job`."""

    nodes: Sequence[pulumi.Input[Json]]
    """`remote.node.Node`, plus an `incarnation` that differs once the node's files are lost. Stored as secrets."""
    settings: Sequence[pulumi.Input[Json]]
    """`provider.agent.NodeSetup`. Stored as secrets."""
    head_ip: pulumi.Input[str]
    endpoints: pulumi.Input[Mapping[str, str]]
    """`host:port`, by port."""
    agent_port: int | None = None
    """Where the head listens for workers. None lets it choose."""
    revision: str | None = None
    """Where nodes can be replaced and keep their queue: differs once they are, so that the job runs on the new ones."""


class TargetResources(ABC):
    detaches_storage_to_replace_it: ClassVar[bool] = False
    """Whether a volume can be replaced before the nodes that mount it."""

    @abstractmethod
    def machines(self, plan: Plan, owner: ResourceOwner, volumes: Mapping[str, pulumi.Input[Json]]) -> Machines:
        """`volumes` has the handle of each mounted volume, by its physical name. A preview may not know it yet."""

    @abstractmethod
    def storage(self, plan: VolumePlan, owner: ResourceOwner, *, adopt: bool, retain: bool) -> pulumi.Output[Json]:
        """Gives the volume's handle: whatever `machines` needs to mount it, and no secret.

        With `adopt`, take over what exists under its name, or fail. With `retain`, set `retain_on_delete`.
        """

    @abstractmethod
    def loss(self, type_token: str, op: str, changed: Sequence[str], old_inputs: Json) -> Loss | None:
        """What is lost by `update`, `replace` or `delete` of one of its resources."""

    def buckets(self, plan: Plan, owner: ResourceOwner) -> Sequence[pulumi.Resource]:
        """Those that end with the cluster, under `BucketAccess.makes_buckets`."""
        return ()

    def disks(self, plan: Plan) -> Mapping[str, tuple[str, bool]]:
        """By path, the name of each disk that the nodes mount, and whether they can write to it."""
        return {}

    def shared_hosts(self, plan: Plan) -> Sequence[Json]:
        """The `SshAddress` of each machine that is there already, and of which a node claims a share."""
        return ()

    def is_node(self, type_token: str, inputs: Json) -> bool:
        """A cluster is gone when all of these are."""
        return self.loss(type_token, "delete", (), inputs) == "results"

    def is_switch(self, type_token: str) -> bool:
        """Whether `stop` changes this resource too, beside the nodes."""
        return False

    def switches_needed(self, plan: Plan) -> int:
        """Without that many in its state, `stop` would leave nodes running."""
        return 0

    def halt_of(self, type_token: str, outputs: Json) -> Halt | None:
        """Why nodes are off, if a resource that was just read says that they are."""
        return None

    def read_mark(self, plan: Plan, resources: Sequence[Json]) -> str | None:
        """In a Pulumi program: what the plan's mark script stored last. `resources` are those of the stack's state."""
        return None

    def physical_id(self, type_token: str, inputs: Json) -> str | None:
        """The id of another plugin's resource whose creation was interrupted, so that it can be found or deleted."""
        return None

    def is_own(self, type_token: str, outputs: Json, label: str) -> bool:
        """Return whether what was found under a `physical_id` provably belongs to the stack that has `label`.

        Only then is it adopted, so a target that gives `physical_id` must override this too.
        """
        return False

    def find_storage(self, plan: VolumePlan) -> VolumePlan | None:
        """The plan by which to borrow what exists under the name of a task's disk or bucket."""
        return None

    def locate_volume(self, plan: VolumePlan, handle: Json | None) -> RemotePath | None:
        """Its files, if they can be read without a cluster. One that is about to be borrowed has no handle yet."""
        return None

    def check_import(self, plan: VolumePlan) -> None:
        """Raise if `storage` could not adopt this, unless a resource of its own will say so."""
        return

    def explain(self, error: SkyiacError) -> SkyiacError:
        """A failure of the engine, in the user's terms. The codes `no-capacity` and `no-quota` start a failover."""
        return error


def resources_for(cloud: str) -> TargetResources:
    spec = spec_for(cloud)
    return spec.load(spec.resources)
