"""The first resource of every stack that skyiac drives: what the stack is for, who made it, and what it has cost.

It changes nothing in the world. It is a resource so that it is written before any other, and deleted after them.
"""

import getpass
import json
import socket
import time
from dataclasses import replace
from datetime import datetime, timezone
from typing import Any

from pydantic import BaseModel, Field

from skyiac.compiler.plan import Plan
from skyiac.meter import Meter, changes_user
from skyiac.provider.resource import Outputs, Resource


class RecordInputs(BaseModel):
    record: str
    """The stack's `state.record.Record` as JSON text, since Pulumi's values would not keep it exactly."""
    secrets: dict[str, str] = Field(default_factory=dict, repr=False)
    """A pipeline's secrets. They are stored here because it has no job between two stages."""


class RecordOutputs(Outputs):
    """Who made the stack, and its meter. They are outputs, since inputs must be the same wherever a plan is applied."""

    made_by: str
    made_in: str
    """The directory from which the record's file is named."""
    made_at: str
    meter: dict[str, Any]


class Record(Resource[RecordInputs, RecordOutputs]):
    inputs = RecordInputs
    outputs = RecordOutputs

    def create(self, inputs: RecordInputs) -> RecordOutputs:
        now, record = datetime.now(timezone.utc), json.loads(inputs.record)
        return RecordOutputs(
            made_by=f"{getpass.getuser()}@{socket.gethostname()}",
            made_in=str(self.context.caller_directory),
            made_at=now.isoformat(timespec="microseconds"),
            meter=Meter(now, _rate(record), user=record.get("user") or getpass.getuser()).to_json(),
        )

    def read(self, inputs: RecordInputs, outputs: RecordOutputs) -> RecordOutputs:
        return outputs

    def update(self, old: RecordInputs, outputs: RecordOutputs, new: RecordInputs) -> RecordOutputs:
        before, after = json.loads(old.record), json.loads(new.record)
        meter = Meter.from_outputs(outputs.model_dump())
        if after.get("voids") == before["run"]:
            meter = meter.voided()
        if (at := after.get("autostopped_at")) and at != before.get("autostopped_at"):
            stopped = Plan.model_validate(before["plan"]).switched(stopped=True).cost.hourly
            meter = meter.switched(stopped, datetime.fromtimestamp(min(at, time.time()), timezone.utc))
        meter = meter.switched(_rate(after), _moment_of_change(before, after))
        if changes_user(before, after):
            meter = replace(meter, user=getpass.getuser())
        # Only an `up` counts: to start, stop or watch a teammate's cluster does not make it one's own.
        made = self.create(new) if after.get("last_up") != before.get("last_up") else outputs
        return made.model_copy(update={"made_at": outputs.made_at, "meter": meter.to_json()})

    def delete(self, inputs: RecordInputs, outputs: RecordOutputs | None) -> None:
        pass


def _rate(record: dict[str, Any]) -> float | None:
    rate: float | None = record["plan"]["cost"]["hourly"]
    return rate


def _moment_of_change(before: dict[str, Any], after: dict[str, Any]) -> datetime:
    """Return when the new rate began. A `since` that was only carried over from the last record does not count."""
    now, since = datetime.now(timezone.utc), after.get("since")
    if since is None or since == before.get("since"):
        return now
    return min(now, datetime.fromisoformat(since.replace("Z", "+00:00")))
