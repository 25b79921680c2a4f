"""The engine's event log, reduced to what skyiac uses."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

Properties = Mapping[str, Any]

# What the engine and gRPC put around a plugin's message.
_WRAPPING = re.compile(r"^(Preview failed: )?(rpc error: code = \w+ desc = )?")


@dataclass(frozen=True)
class Step:
    """One operation on one resource. Secrets in its properties are blanked by the engine."""

    phase: Literal["started", "done", "failed"]
    op: str
    urn: str
    type: str
    is_component: bool
    changed: tuple[str, ...]
    """The inputs that differ."""
    old_inputs: Properties
    old_outputs: Properties
    new_inputs: Properties
    new_outputs: Properties | None
    """None when the resource does not exist after the step."""
    parent: str | None = None
    provider: str | None = None

    @property
    def name(self) -> str:
        return name_of(self.urn)


@dataclass(frozen=True)
class Message:
    severity: Literal["status", "warning", "error"]
    urn: str | None
    text: str


EngineEvent = Step | Message


def name_of(urn: str) -> str:
    return urn.split("::", 3)[3]


def type_of(urn: str) -> str:
    return urn.split("::", 3)[2].rpartition("$")[2]  # It follows the types of its parents.


def parse_event(event: Mapping[str, Any]) -> EngineEvent | None:
    phases: dict[str, Literal["started", "done", "failed"]] = {
        "resourcePreEvent": "started",
        "resOutputsEvent": "done",
        "resOpFailedEvent": "failed",
    }
    for key, phase in phases.items():
        if key in event:
            return _step(phase, event[key]["metadata"])
    if diagnostic := event.get("diagnosticEvent"):
        severity: Any = "status" if diagnostic.get("ephemeral") else diagnostic["severity"]
        if severity in ("status", "warning", "error"):
            return Message(severity, diagnostic.get("urn"), _WRAPPING.sub("", diagnostic["message"].strip()))
    return None


def _step(phase: Literal["started", "done", "failed"], metadata: Mapping[str, Any]) -> Step:
    old, new = metadata.get("old") or {}, metadata.get("new") or {}
    return Step(
        phase=phase,
        op=metadata["op"],
        urn=metadata["urn"],
        type=metadata["type"],
        is_component=not (new or old).get("custom"),
        changed=tuple(metadata.get("diffs") or metadata.get("detailedDiff") or ()),
        old_inputs=old.get("inputs") or {},
        old_outputs=old.get("outputs") or {},
        new_inputs=new.get("inputs") or {},
        new_outputs=(new.get("outputs") or {}) if new else None,
        parent=new.get("parent"),
        provider=new.get("provider"),
    )
