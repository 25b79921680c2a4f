"""The first resource of every stack that skyiac drives: what the stack is for, and who made it.

It changes nothing in the world. It is a resource so that it is written before any other, and deleted after them.
"""

import getpass
import socket
from datetime import datetime, timezone

from pydantic import BaseModel

from skyiac.provider.resource import Outputs, Resource


class RecordInputs(BaseModel):
    record: str
    """`deploy.record.Record`, as JSON text, which Pulumi's values would not keep exactly."""


class RecordOutputs(Outputs):
    """Outputs, since inputs must be the same wherever a plan is applied."""

    made_by: str
    made_in: str
    """The directory from which the record's file is named."""
    made_at: str


class Record(Resource[RecordInputs, RecordOutputs]):
    inputs = RecordInputs
    outputs = RecordOutputs

    def create(self, inputs: RecordInputs) -> RecordOutputs:
        return RecordOutputs(
            made_by=f"{getpass.getuser()}@{socket.gethostname()}",
            made_in=str(self.context.caller_directory),
            made_at=datetime.now(timezone.utc).isoformat(timespec="microseconds"),
        )

    def read(self, inputs: RecordInputs, outputs: RecordOutputs) -> RecordOutputs:
        return outputs

    def update(self, old: RecordInputs, outputs: RecordOutputs, new: RecordInputs) -> RecordOutputs:
        return self.create(new).model_copy(update={"made_at": outputs.made_at})

    def delete(self, inputs: RecordInputs, outputs: RecordOutputs | None) -> None:
        pass
