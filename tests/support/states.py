"""Copies and edits of stacks that the real engine wrote: many clusters, or priced ones, at no cost."""

import json
from datetime import datetime, timedelta, timezone

from skyiac.meter import Meter
from skyiac.state.backend import Backend, Kind, StackId
from skyiac.state.context import OperationContext
from skyiac.state.store import Store
from skyiac.tokens import RECORD


def edit_stack(skyiac, name, edit, *, save_as=None, kind=Kind.CLUSTER):
    """`edit` gets the stack's record and that resource's outputs. The way to its agent stays known."""
    store = Store(Backend(f"file://{skyiac.home / 'state'}"), OperationContext())
    folder = store.backend.directory / ".pulumi" / "stacks" / kind.project
    stored = json.loads((folder / f"{name}.json").read_text())
    (resource,) = (each for each in stored["checkpoint"]["latest"]["resources"] if each["type"] == RECORD)
    record = json.loads(resource["inputs"]["record"])
    edit(record, resource["outputs"])
    resource["inputs"]["record"] = json.dumps(record)
    target = StackId(kind, save_as or name)
    (folder / f"{target.name}.json").write_text(json.dumps(stored))
    if (way := store.connection_file(StackId(kind, name))).exists():
        known = json.loads(way.read_text()) | {"state": store.last_seen(target).fingerprint}
        store.connection_file(target).write_text(json.dumps(known))


def priced(hourly, hours, **plan):
    """An edit: the stack was made `hours` ago, and has cost `hourly` since."""

    def edit(record, outputs):
        then = datetime.now(timezone.utc) - timedelta(hours=hours)
        record["plan"] |= {"cost": {"hourly": hourly}, **plan}
        outputs |= {"made_at": then.isoformat(), "meter": Meter(then, hourly).to_json()}

    return edit
