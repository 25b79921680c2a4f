"""The first resource of a component in a user's own program. It meters as `Record` does, and guards the cluster."""

from collections.abc import Mapping
from typing import Any

from skyiac.errors import SkyiacError
from skyiac.provider.record import Record, RecordInputs


class ComponentRecordInputs(RecordInputs):
    guarded: dict[str, str] | None = None
    """A value for each loss, which an update that causes the loss changes or drops. None if loss is allowed."""


class ComponentRecord(Record):
    inputs = ComponentRecordInputs

    def check_update(self, old: Mapping[str, Any], new: Mapping[str, Any]) -> None:
        before, after = old.get("guarded"), new.get("guarded")
        if not (isinstance(before, dict) and isinstance(after, dict)):
            return
        if losses := [loss for loss, value in sorted(before.items()) if after.get(loss) != value]:
            message = f"this update would {', and '.join(losses)}, which can lose data or running work"
            hint = "save what you need, and set `allowLoss` (`allow_loss`) on the cluster for this update"
            raise SkyiacError("would-lose-data", message, hint)
