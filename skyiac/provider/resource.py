"""The interface that a resource of the `skyiac` plugin implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from pydantic import BaseModel


class Outputs(BaseModel):
    """The base of a resource's outputs.

    They are stored in stack state: a field may be added, with a default, but never removed.
    """

    fault: str | None = None
    """Set by `read` when the resource is there but needs repair. `drift` reports it, and `up` runs `update`."""


class RenewedOutputs(Outputs):
    """The outputs of a resource that keeps keys on the nodes."""

    needs_new_keys: bool = False
    """Set by a rotation, and so kept by `read`. The next update replaces the keys, whichever command makes it."""


InputsT = TypeVar("InputsT", bound=BaseModel)
OutputsT = TypeVar("OutputsT", bound=Outputs)


@dataclass(frozen=True)
class Context:
    caller_directory: Path
    """Where the paths of a task start."""
    report: Callable[[str], None]
    """Shows what the resource is doing now, on its line of the progress display."""
    notify: Callable[[str], None]
    """Tells the user something that must outlast the progress display."""


class Resource(ABC, Generic[InputsT, OutputsT]):
    """One type of resource. Every method may be killed at any point and called again with the same arguments.

    So `create` adopts what an earlier try left, and `delete` counts what is gone as deleted.
    Raise `SkyiacError` for whatever the user can act on.
    """

    inputs: type[InputsT]
    outputs: type[OutputsT]
    replace_on: ClassVar[Set[str]] = frozenset()
    """Inputs that cannot change in place. The old resource is deleted first, or the new one would adopt it."""
    ignored: ClassVar[Set[str]] = frozenset()
    """Inputs whose change is no reason for an update."""
    secret_outputs: ClassVar[Set[str]] = frozenset()

    def __init__(self, context: Context) -> None:
        self.context = context

    @abstractmethod
    def create(self, inputs: InputsT) -> OutputsT: ...

    @abstractmethod
    def read(self, inputs: InputsT, outputs: OutputsT) -> OutputsT | None:
        """Return the current outputs, and change nothing. None means provably gone: if that cannot be told, raise."""

    def update(self, old: InputsT, outputs: OutputsT, new: InputsT) -> OutputsT:
        return self.create(new)

    @abstractmethod
    def delete(self, inputs: InputsT, outputs: OutputsT | None) -> None:
        """Delete the resource. `outputs` is None if the creation was interrupted, so that any part of it may exist."""

    def check_update(self, old: Mapping[str, Any], new: Mapping[str, Any]) -> None:
        """Raise to refuse a change of the inputs. A preview calls it too."""
        return

    def needs_update(self, outputs: OutputsT, new: dict[str, object]) -> bool:
        """Return whether an update is needed though no input changed.

        `new` is raw, since a preview may not know all of it.
        """
        return isinstance(outputs, RenewedOutputs) and outputs.needs_new_keys

    def after_rotation(self, inputs: InputsT, outputs: OutputsT) -> OutputsT:
        """Return the outputs that `state rotate` stores. It changes nothing else: the next update must."""
        return outputs

    def also_replace_on(self, old: Mapping[str, Any], new: Mapping[str, Any]) -> Set[str]:
        """Return inputs that can change in place, but not from `old` to `new`: a disk grows, and does not shrink."""
        return frozenset()

    def outputs_changed_by(self, changed_inputs: Set[str]) -> Set[str]:
        """Return the outputs that an update may change.

        A preview shows the rest as they are, and so spares dependents.
        """
        return frozenset()

    def preview_outputs(
        self, outputs: OutputsT, old: Mapping[str, Any], new: Mapping[str, Any]
    ) -> Mapping[str, object]:
        """Return the changed outputs that a preview can already tell. Like `read`, it changes nothing."""
        return {}
