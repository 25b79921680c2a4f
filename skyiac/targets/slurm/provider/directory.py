"""A `local-dir` volume on a cluster's shared filesystem."""

from collections.abc import Mapping, Set
from typing import Any

from skyiac.errors import SkyiacError
from skyiac.provider.resource import Outputs, Resource
from skyiac.targets.slurm.compile.layout import DirectoryLayout
from skyiac.targets.slurm.provider.site import ask_site, moved


class DirectoryInputs(DirectoryLayout):
    name: str
    label: str
    borrowed: bool = False
    adopt: bool = False
    size_gib: int | None = None
    """The size, which is not enforced."""


class DirectoryOutputs(Outputs):
    path: str


class SharedDirectory(Resource[DirectoryInputs, DirectoryOutputs]):
    inputs = DirectoryInputs
    outputs = DirectoryOutputs
    replace_on = frozenset({"name", "label", "host_path"})
    ignored = frozenset({"adopt"})

    def create(self, inputs: DirectoryInputs) -> DirectoryOutputs:
        arguments = inputs.model_dump(include={"site", "name", "label", "host_path", "borrowed", "adopt"})
        return DirectoryOutputs(path=ask_site(inputs.site, "site:provide_volume", **arguments))

    def read(self, inputs: DirectoryInputs, outputs: DirectoryOutputs) -> DirectoryOutputs | None:
        exists = ask_site(inputs.site, "site:has_volume", site=inputs.site.to_json(), path=outputs.path)
        return outputs if exists else None

    def update(self, old: DirectoryInputs, outputs: DirectoryOutputs, new: DirectoryInputs) -> DirectoryOutputs:
        if new.adopt:  # Only an import marks it as ours: no edit makes what was borrowed ours to delete.
            return self.create(new)
        if self.read(new, outputs) is None:
            raise SkyiacError(
                "volume-lost", f"the directory of volume {new.name} is gone: {outputs.path}", "restore it"
            )
        return outputs

    def delete(self, inputs: DirectoryInputs, outputs: DirectoryOutputs | None) -> None:
        if not inputs.borrowed:
            ask_site(inputs.site, "site:remove_volume", **inputs.model_dump(include={"site", "name", "label"}))

    def also_replace_on(self, old: Mapping[str, Any], new: Mapping[str, Any]) -> Set[str]:
        return moved(old, new)
