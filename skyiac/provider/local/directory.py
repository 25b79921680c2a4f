"""A `local-dir` volume."""

from pathlib import Path

from skyiac.client.refusals import refusals_as_errors
from skyiac.compiler.targets.local import LocalDirectory
from skyiac.errors import SkyiacError
from skyiac.home import private_directory, skyiac_home, write_private
from skyiac.provider.local.machine import is_at_hand, this_machine
from skyiac.provider.resource import Outputs, Resource
from skyiac.runtime import guest


class DirectoryInputs(LocalDirectory):
    name: str
    label: str
    borrowed: bool = False
    adopt: bool = False
    size_gib: int | None = None
    """Not enforced."""


class DirectoryOutputs(Outputs):
    path: Path
    machine: str


class Directory(Resource[DirectoryInputs, DirectoryOutputs]):
    """skyiac's own is `volumes/NAME/data`, beside a file `owner` with the label of the stack that may delete it."""

    inputs = DirectoryInputs
    outputs = DirectoryOutputs
    replace_on = frozenset({"name", "label", "host_path"})
    ignored = frozenset({"adopt"})

    def create(self, inputs: DirectoryInputs) -> DirectoryOutputs:
        path = self._path(inputs)
        if inputs.borrowed or inputs.adopt:
            if not path.is_dir():
                raise SkyiacError("volume-missing", f"there is no directory {path} to use for volume {inputs.name}")
        elif path.exists() and not _is_owner(path, inputs):
            hint = "take it over with `skyiac volumes import FILE`, borrow it with `use_existing: true`, or rename"
            raise SkyiacError("volume-exists", f"{path} exists, and this stack did not make it", hint)
        if not inputs.borrowed:
            write_private(path.with_name("owner"), inputs.label.encode())
            private_directory(path)
        return DirectoryOutputs(path=path, machine=this_machine())

    def read(self, inputs: DirectoryInputs, outputs: DirectoryOutputs) -> DirectoryOutputs | None:
        return outputs if is_at_hand(outputs.path, outputs.machine) else None

    def update(self, old: DirectoryInputs, outputs: DirectoryOutputs, new: DirectoryInputs) -> DirectoryOutputs:
        # Only an import marks it as ours: no edit makes what was borrowed ours to delete.
        return self.create(new) if new.adopt else outputs

    def delete(self, inputs: DirectoryInputs, outputs: DirectoryOutputs | None) -> None:
        path = outputs.path if outputs else self._path(inputs)
        if inputs.borrowed:
            return
        if outputs:
            is_at_hand(path.parent, outputs.machine)
        if _is_owner(path, inputs):
            with refusals_as_errors():
                guest.remove_tree(str(path))  # The mark goes last, so that an interrupted delete can be finished.
                guest.remove_tree(str(path.parent))

    def _path(self, inputs: DirectoryInputs) -> Path:
        if inputs.host_path:
            return Path(inputs.host_path).expanduser()
        return skyiac_home() / "volumes" / inputs.name / "data"


def _is_owner(path: Path, inputs: DirectoryInputs) -> bool:
    mark = path.with_name("owner")
    return mark.is_file() and mark.read_text() == inputs.label
