"""A cluster on Slurm: a directory with each node's files, and one batch job at a time that runs their agents."""

from collections.abc import Mapping, Set
from contextlib import suppress
from typing import Any

from pydantic import Field

from skyiac.client import authority, install
from skyiac.client.agent import Bind, Device
from skyiac.errors import SkyiacError
from skyiac.provider.agent import NodeSetup
from skyiac.provider.environment import INHERITED
from skyiac.provider.resource import Outputs, Resource
from skyiac.provider.wire import UNKNOWN
from skyiac.remote.node import Node
from skyiac.remote.transport import UnreachableError
from skyiac.targets.common.compile.shared_host import Link
from skyiac.targets.common.provider.pip import send_pip
from skyiac.targets.slurm.api.login import login_node
from skyiac.targets.slurm.compile.layout import AllocationLayout
from skyiac.targets.slurm.provider.site import ask_site, moved

_KEEP_NODES = {"stopped", "script", "tmpdir", "recovers", "max_renewals"}


class AllocationInputs(AllocationLayout):
    cluster: str
    label: str
    num_nodes: int
    stopped: bool = False
    volumes: dict[str, dict[str, str]] = Field(default_factory=dict)

    @property
    def path(self) -> str:
        """The cluster's directory, after which its batch jobs are named."""
        return f"{self.site.root}/clusters/{self.cluster}-{self.label}"

    @property
    def volume_paths(self) -> dict[str, str]:
        return {name: handle["path"] for name, handle in self.volumes.items()}


class AllocationOutputs(Outputs):
    job: str | None = None
    """Slurm's id of the batch job, unless there is none."""
    nodes: list[dict[str, Any]]
    settings: list[NodeSetup]


class Allocation(Resource[AllocationInputs, AllocationOutputs]):
    inputs = AllocationInputs
    outputs = AllocationOutputs
    replace_on = frozenset({"cluster", "label", "container"})
    secret_outputs = frozenset({"nodes", "settings"})

    def create(self, inputs: AllocationInputs) -> AllocationOutputs:
        is_new = not ask_site(inputs.site, "nodes:exist", path=inputs.path)
        try:
            return self._provide(inputs, stale=set())
        except SkyiacError:
            with suppress(SkyiacError):  # No state will know of it, so nothing else could cancel it.
                if is_new:
                    self.delete(inputs, None)
            raise

    def read(self, inputs: AllocationInputs, outputs: AllocationOutputs) -> AllocationOutputs | None:
        where = inputs.site.to_json()
        try:
            found = ask_site(inputs.site, "nodes:inspect", where=where, path=inputs.path, volumes=inputs.volume_paths)
        except UnreachableError as error:
            return outputs.model_copy(update={"fault": error.message})
        if found is None:
            return None
        faults = [f"its {what} is gone" for what in found["lost"]]
        faults += [found["problem"]] if found["problem"] and not inputs.stopped else []
        return outputs.model_copy(update={"job": found["job"], "fault": "; ".join(faults) or None})

    def update(self, old: AllocationInputs, outputs: AllocationOutputs, new: AllocationInputs) -> AllocationOutputs:
        if new.stopped:
            self.context.report("giving the allocation back")
            ask_site(new.site, "allocation:give_back", path=new.path)
            return outputs.model_copy(update={"job": None, "fault": None})
        return self._provide(new, stale=set(old.links) - set(new.links))

    def delete(self, inputs: AllocationInputs, outputs: AllocationOutputs | None) -> None:
        ask_site(inputs.site, "allocation:delete", where=inputs.site.to_json(), path=inputs.path)

    def also_replace_on(self, old: Mapping[str, Any], new: Mapping[str, Any]) -> Set[str]:
        return moved(old, new)

    def outputs_changed_by(self, changed_inputs: Set[str]) -> Set[str]:
        changed = {"job", "settings"} if changed_inputs - _KEEP_NODES else {"job"}
        return changed | ({"nodes"} if changed_inputs & {"num_nodes", "site"} else set())

    def preview_outputs(
        self, outputs: AllocationOutputs, old: Mapping[str, Any], new: Mapping[str, Any]
    ) -> Mapping[str, object]:
        """Tell that the head stays, and with it the queue."""
        inputs = AllocationInputs.model_validate({**new, "volumes": {}})  # Those may be unknown.
        kept = [_node(inputs, rank, node["incarnation"]) for rank, node in enumerate(outputs.nodes)]
        return {"nodes": [*kept, *[UNKNOWN] * inputs.num_nodes][: inputs.num_nodes]}

    def _provide(self, inputs: AllocationInputs, stale: Set[Link]) -> AllocationOutputs:
        site, shape = inputs.site, inputs.shape
        self.context.report("fetching the image" if inputs.container else "making its directories")
        asked = inputs.model_dump(mode="json", include={"script", "num_nodes", "tmpdir", "recovers", "max_renewals"})
        made = ask_site(
            site,
            "nodes:provide",
            where=site.to_json(),
            path=inputs.path,
            asked=asked
            | {"accelerator": shape.accelerator, "container": inputs.container and inputs.container.to_json()},
            links=[link.to_json() for link in inputs.links],
            stale=[link.to_json() for link in stale],
            volumes=inputs.volume_paths,
            host_mounts=[mount.to_json() for mount in inputs.host_mounts],
            inherited=INHERITED.pattern,
            certificate="".join(authority.self_signed("skyiac allocation")),
        )
        directory = login_node(site.name, site.python, inputs.path)
        install.ship(directory)
        if made["lacks_pip"] and not send_pip(directory, made["lacks_pip"], made["version"]):
            ask_site(site, "nodes:install_own_pip", path=inputs.path)
        self.context.report("submitting to Slurm")
        submitted = ask_site(site, "allocation:submit", path=inputs.path)
        if submitted["waiting"]:
            self.context.notify(submitted["waiting"])
        # Until Slurm has granted some. The agent then takes those.
        devices = [Device(shape.accelerator or "", str(index)) for index in range(shape.gpus)]
        return AllocationOutputs(
            job=submitted["job"],
            nodes=[_node(inputs, rank, each["incarnation"]) for rank, each in enumerate(made["nodes"])],
            settings=[
                NodeSetup(
                    cpus=shape.cpus,
                    memory_gib=shape.memory_mb / 1024,
                    devices=devices,
                    env=each["env"],
                    binds={path: Bind(**bind) for path, bind in each["binds"].items()},
                )
                for each in made["nodes"]
            ],
        )


def _node(inputs: AllocationInputs, rank: int, incarnation: str) -> dict[str, Any]:
    site, directory = inputs.site, f"{inputs.path}/nodes/{rank}"
    address = {"site": site.to_json(), "directory": inputs.path, "rank": rank}
    node = Node("slurm", address, f"{inputs.cluster}-{rank}", site.python, f"{directory}/home", f"{directory}/agent")
    return node.to_json() | {"incarnation": incarnation}
