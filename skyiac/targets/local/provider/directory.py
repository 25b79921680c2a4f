"""A `local-dir` volume."""

from pathlib import Path

from skyiac.client.refusals import refusals_as_errors
from skyiac.home import private_directory, skyiac_home
from skyiac.provider.resource import Outputs, Resource
from skyiac.runtime import guest
from skyiac.targets.local.compile import LocalDirectory
from skyiac.targets.local.provider.machine import find_volume, identify, this_machine


class DirectoryInputs(LocalDirectory):
    name: str
    label: str
    borrowed: bool = False
    adopt: bool = False
    size_gib: int | None = None
    """The size, which is not enforced."""


class DirectoryOutputs(Outputs):
    path: Path
    machine: str
    home_id: str | None = None


class Directory(Resource[DirectoryInputs, DirectoryOutputs]):
    inputs = DirectoryInputs
    outputs = DirectoryOutputs
    replace_on = frozenset({"name", "label", "host_path"})
    ignored = frozenset({"adopt"})

    def create(self, inputs: DirectoryInputs) -> DirectoryOutputs:
        path = self._path(inputs)
        private_directory(skyiac_home() / "volumes")
        with refusals_as_errors():
            guest.provide_volume(str(path), inputs.name, inputs.label, borrowed=inputs.borrowed, adopt=inputs.adopt)
        return DirectoryOutputs(path=path, machine=this_machine(), home_id=identify(skyiac_home()))

    def read(self, inputs: DirectoryInputs, outputs: DirectoryOutputs) -> DirectoryOutputs | None:
        return outputs if find_volume(dict(outputs), dict(inputs)).exists() else None

    def update(self, old: DirectoryInputs, outputs: DirectoryOutputs, new: DirectoryInputs) -> DirectoryOutputs:
        # Only an import marks it as ours: no edit makes what was borrowed ours to delete.
        return self.create(new) if new.adopt else outputs

    def delete(self, inputs: DirectoryInputs, outputs: DirectoryOutputs | None) -> None:
        if inputs.borrowed:
            return
        found = [find_volume(dict(outputs), dict(inputs))] if outputs else []
        for path in [*found, self._path(inputs)]:  # A home that was copied has it too.
            with refusals_as_errors():
                guest.remove_volume(str(path), inputs.label)

    def _path(self, inputs: DirectoryInputs) -> Path:
        if inputs.host_path:
            return Path(inputs.host_path).expanduser()
        return skyiac_home() / "volumes" / inputs.name / "data"
