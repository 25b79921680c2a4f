"""A `local-dir` volume on a host of a pool."""

from skyiac.client.pool import PoolHost
from skyiac.compiler.targets.ssh import Address
from skyiac.provider.resource import Outputs, Resource
from skyiac.remote.openssh import SshAddress


class DirectoryInputs(Address):
    name: str
    label: str
    host_path: str | None = None
    borrowed: bool = False
    adopt: bool = False
    size_gib: int | None = None
    """Not enforced."""

    @property
    def machine(self) -> PoolHost:
        return PoolHost(SshAddress.from_json(self.to_json()))


class DirectoryOutputs(Outputs):
    path: str


class PoolDirectory(Resource[DirectoryInputs, DirectoryOutputs]):
    inputs = DirectoryInputs
    outputs = DirectoryOutputs
    replace_on = frozenset({"host", "port", "user", "name", "label", "host_path"})
    ignored = frozenset({"adopt"})

    def create(self, inputs: DirectoryInputs) -> DirectoryOutputs:
        arguments = inputs.model_dump(include={"name", "label", "host_path", "borrowed", "adopt"})
        return DirectoryOutputs(path=inputs.machine.ask("provide_volume", **arguments))

    def read(self, inputs: DirectoryInputs, outputs: DirectoryOutputs) -> DirectoryOutputs | None:
        return outputs if inputs.machine.ask("has_volume", path=outputs.path) else None

    def update(self, old: DirectoryInputs, outputs: DirectoryOutputs, new: DirectoryInputs) -> DirectoryOutputs:
        return outputs  # What was borrowed keeps its owner's mark, so no edit makes it ours to delete.

    def delete(self, inputs: DirectoryInputs, outputs: DirectoryOutputs | None) -> None:
        if not inputs.borrowed:
            inputs.machine.ask("remove_volume", name=inputs.name, label=inputs.label)
