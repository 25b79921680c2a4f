"""One stack's state, as Pulumi stores it."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from skyiac.errors import refuse_if_newer
from skyiac.state.backend import StackId
from skyiac.state.record import FORMAT, Record
from skyiac.tokens import JOB, RECORD

Json = dict[str, Any]

ROOT = "pulumi:pulumi:Stack"
_PLAN_VERSION = 1
_OUTPUTS_FORMAT = 1
_SECRET_MARK = "4dabf18193072939515e22adb298388d"


def is_bookkeeping(type_token: str) -> bool:
    """Whether a resource stands for nothing that a user asked for."""
    return type_token in (ROOT, RECORD) or type_token.startswith("pulumi:providers:")


@dataclass(frozen=True)
class StackState:
    id: StackId
    deployment: Json | None = field(default=None, repr=False)
    """None if there is no such stack."""

    @property
    def exists(self) -> bool:
        return self.deployment is not None

    @property
    def resources(self) -> list[Json]:
        return (self.deployment or {}).get("resources") or []

    @property
    def pending(self) -> list[Json]:
        """Operations that were begun, by an engine that is still at work or was killed."""
        return (self.deployment or {}).get("pending_operations") or []

    def inputs_of(self, type_token: str) -> Json:
        return self._part_of(type_token, "inputs")

    def outputs_of(self, type_token: str) -> Json:
        return self._part_of(type_token, "outputs")

    @cached_property
    def record(self) -> Record | None:
        """Whatever acts on a stack reads this first, so it is here that one of a newer skyiac's is refused."""
        if not (text := self.inputs_of(RECORD).get("record")):
            return None
        stored, what = json.loads(text), f"the state of {self.id}"
        refuse_if_newer(stored["format"], FORMAT, what)
        refuse_if_newer(stored["plan"].get("version"), _PLAN_VERSION, what)
        for resource in (each for each in self.resources if each["type"].startswith("skyiac:")):
            refuse_if_newer((resource.get("outputs") or {}).get("format"), _OUTPUTS_FORMAT, what)
        return Record.from_json(stored)

    @property
    def plan(self) -> Json:
        """The plan that was last applied, or is being applied. Empty if there is none."""
        return self.record.plan if self.record else {}

    @property
    def cloud(self) -> str | None:
        return self.plan["placement"]["cloud"] if self.plan else None

    @property
    def reruns(self) -> int:
        return max(self.record.reruns if self.record else 0, int(self.inputs_of(JOB).get("reruns", 0)))

    @property
    def made_by(self) -> str | None:
        return self.outputs_of(RECORD).get("made_by")

    @property
    def is_complete(self) -> bool:
        """Whether the last change ran to its end."""
        return self.record is not None and self.outputs_of(ROOT).get("applied") == self.record.run and not self.pending

    @property
    def has_leftovers(self) -> bool:
        """Whether an autodown is still to be cleared up after."""
        is_held = self.plan.get("mounts") or not all(is_bookkeeping(each["type"]) for each in self.resources)
        return self.is_removed and bool(is_held or self.plan["cost"]["hourly"] != 0)

    @property
    def is_removed(self) -> bool:
        return self.record is not None and self.record.rest == "down"

    @property
    def submitted(self) -> Json:
        """The job's inputs. A pipeline's `secrets` and `yaml` are its record's, since they outlast each stage's job."""
        return self.inputs_of(JOB) | self.inputs_of(RECORD)

    @property
    def encryption(self) -> dict[str, str]:
        """The settings that the stack's secrets were encrypted with."""
        stored = (self.deployment or {}).get("secrets_providers", {}).get("state") or {}
        names = {"salt": "encryptionsalt", "url": "secretsprovider", "encryptedkey": "encryptedkey"}
        return {setting: stored[key] for key, setting in names.items() if stored.get(key)}

    @property
    def fingerprint(self) -> str:
        """Differs after any change to the stack, but not after the same state is encrypted or written again."""
        content = [
            [resource["urn"], resource.get("id"), _blanked(resource.get("inputs")), _blanked(resource.get("outputs"))]
            for resource in self.resources
            if resource["type"] == RECORD or not is_bookkeeping(resource["type"])
        ]
        return hashlib.sha256(json.dumps(sorted(content, key=lambda row: row[0]), sort_keys=True).encode()).hexdigest()

    def _part_of(self, type_token: str, part: str) -> Json:
        live = (
            resource for resource in self.resources if resource["type"] == type_token and not resource.get("delete")
        )
        return next(live, {}).get(part) or {}


def revealed(value: Any) -> Any:
    """A value of a state that was exported with its secrets shown, without the marks around them."""
    if isinstance(value, list):
        return [revealed(item) for item in value]
    if isinstance(value, Mapping):
        if _SECRET_MARK in value:
            return revealed(json.loads(value["plaintext"]))
        return {name: revealed(item) for name, item in value.items()}
    return value


def _blanked(value: Any) -> Any:
    if isinstance(value, list):
        return [_blanked(item) for item in value]
    if isinstance(value, Mapping):
        return None if _SECRET_MARK in value else {name: _blanked(item) for name, item in value.items()}
    return value
