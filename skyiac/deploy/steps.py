"""What one run of the engine found and did, resource by resource."""

from dataclasses import dataclass, field

from skyiac.deploy.changes import Op
from skyiac.engine.events import EngineEvent, Message, Properties, Step
from skyiac.engine.urns import name_of, type_of
from skyiac.state.context import Event, OperationContext
from skyiac.state.state import is_bookkeeping


@dataclass
class StepCollector:
    """Listens to a preview."""

    steps: dict[str, Step] = field(default_factory=dict)
    """The steps of the resources that would change, by URN."""
    refreshed: dict[str, Step] = field(default_factory=dict)
    previewed: dict[str, Properties] = field(default_factory=dict)
    """The outputs of the resources that would be updated, as far as they are known, by type."""
    warnings: list[str] = field(default_factory=list)

    def __call__(self, event: EngineEvent) -> None:
        if isinstance(event, Message):
            if event.severity == "warning" and event.urn:
                self.warnings.append(f"{name_of(event.urn)}: {event.text}")
        elif is_bookkeeping(event.type):
            return
        elif event.is_refresh and event.phase == "started":
            self.refreshed[event.urn] = event
        elif event.phase == "done" and (begun := self.refreshed.get(event.urn)) and begun.phase == "started":
            self.refreshed[event.urn] = event  # Engines differ in what they call the outcome of a refresh.
        elif event.phase == "started" and event.change and (event.is_summary or event.urn not in self.steps):
            self.steps[event.urn] = event
        elif event.phase == "done" and event.change == "update":
            self.previewed[event.type] = event.new_outputs or {}

    def found(self, type_token: str) -> Properties:
        """Returns the refreshed outputs of the one resource of a type."""
        return next((step.new_outputs for step in self.refreshed.values() if step.type == type_token), None) or {}

    def is_gone(self, urn: str) -> bool:
        return urn in self.refreshed and self.refreshed[urn].new_outputs is None

    def fault(self, urn: str) -> str | None:
        return (self.refreshed[urn].new_outputs or {}).get("fault") if urn in self.refreshed else None


def op_of(step: Step) -> Op:
    assert step.change
    return step.change


@dataclass
class EventRelay:
    """Listens to an apply, and tells the caller."""

    context: OperationContext
    stack: str
    failed: list[Step] = field(default_factory=list)
    _begun: set[str] = field(default_factory=set)

    def __call__(self, event: EngineEvent) -> None:
        if isinstance(event, Message):
            if event.urn and event.severity != "error":
                name, kind = name_of(event.urn), type_of(event.urn)
                self.context.on_event(Event(event.severity, self.stack, name, kind, message=event.text))
        elif event.change and not event.is_summary and not event.is_component and not is_bookkeeping(event.type):
            if event.phase == "started":
                self._begun.add(event.urn)
            elif event.phase == "failed":
                self.failed.append(event)
            if event.urn in self._begun:
                self.context.on_event(Event(event.phase, self.stack, event.name, event.type, event.change))
