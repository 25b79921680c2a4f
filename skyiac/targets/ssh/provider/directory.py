"""A `local-dir` volume on a host of a pool."""

from skyiac.client.pool import PoolHost
from skyiac.errors import SkyiacError
from skyiac.provider.resource import Outputs
from skyiac.remote.transport import UnreachableError
from skyiac.targets.ssh.provider.base import HostResource, OnHost


class DirectoryInputs(OnHost):
    name: str
    label: str
    host_path: str | None = None
    borrowed: bool = False
    adopt: bool = False
    size_gib: int | None = None
    """The size, which is not enforced."""


class DirectoryOutputs(Outputs):
    path: str


class PoolDirectory(HostResource[DirectoryInputs, DirectoryOutputs]):
    inputs = DirectoryInputs
    outputs = DirectoryOutputs
    replace_on = frozenset({"user", "name", "label", "host_path"})
    ignored = frozenset({"adopt", "machine"})

    def create(self, inputs: DirectoryInputs) -> DirectoryOutputs:
        arguments = inputs.model_dump(include={"name", "label", "host_path", "borrowed", "adopt"})
        return DirectoryOutputs(path=PoolHost(inputs.address).ask("provide_volume", **arguments))

    def read(self, inputs: DirectoryInputs, outputs: DirectoryOutputs) -> DirectoryOutputs | None:
        try:
            return outputs if PoolHost(inputs.address).ask("has_volume", path=outputs.path) else None
        except UnreachableError as error:
            return self.with_unreachable_fault(outputs, error)

    def update(self, old: DirectoryInputs, outputs: DirectoryOutputs, new: DirectoryInputs) -> DirectoryOutputs:
        if new.adopt:  # Only an import marks it as ours: no edit makes what was borrowed ours to delete.
            return self.create(new)
        if not PoolHost(new.address).ask("has_volume", path=outputs.path):
            message = f"the directory of volume {new.name} is gone from {new.host}: {outputs.path}"
            raise SkyiacError("volume-lost", message, "restore it, or check the host's address in the pool file")
        return outputs

    def delete(self, inputs: DirectoryInputs, outputs: DirectoryOutputs | None) -> None:
        if not inputs.borrowed:
            PoolHost(inputs.address).ask("remove_volume", name=inputs.name, label=inputs.label)
