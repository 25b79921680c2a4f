"""The saved plan: one file that a reviewer approves, and that another machine applies."""

import hashlib
import hmac
import json
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from skyiac.compiler.overrides import Overrides
from skyiac.compiler.plan import Plan, Upload, VolumePlan
from skyiac.deploy.changes import Change, Orphan, StackPreview
from skyiac.errors import SkyiacError, refuse_if_newer
from skyiac.state.record import Record
from skyiac.version import VERSION

MOST_BYTES = 256 << 20
_DIALECT = "https://json-schema.org/draft/2020-12/schema"
_PREVIEW_AGAIN = "save a new one with `skyiac preview --save-plan`"


class SavedStack(BaseModel, extra="forbid", frozen=True):
    preview: StackPreview
    plan: Plan | VolumePlan = Field(discriminator="kind")
    record: Record = Field(description="What skyiac will note in the stack, less the plan.")
    stored_as: str = Field(description="The stack's name before any `renamed_from`.")
    fingerprint: str = Field(description="A digest of the stack's state when it was previewed.")
    file_digest: str = Field(description="The file's digest. It is keyed, since a file may hold a secret.")
    uploads: tuple[Upload, ...] = Field(description="The task's local files when it was previewed.")
    secret_digests: dict[str, str] = Field(description="Each secret's digest: keyed, salted and slow to compute.")
    is_implied: bool = Field(False, description="It is a disk or bucket that a task names, and has no file.")
    is_left_alone: bool = Field(False, description="The cluster is stopped or removed, and stays so.")
    reruns: int
    replace_job: bool
    no_setup: bool = False
    at_risk: tuple[Change, ...] = Field(description="The changes that lose data if a job has run by then.")
    encryption: dict[str, str] = Field(description="The stack's salt, or its key as the secrets provider wrapped it.")
    engine_plan: dict[str, Any] | None = Field(description="Pulumi's own plan. Null if there is nothing to apply.")


class SavedRemoval(BaseModel, extra="forbid", frozen=True):
    preview: StackPreview
    run: str = Field(description="The stack's last change when it was previewed.")


class SavedPlan(BaseModel, extra="forbid", frozen=True):
    """What `skyiac preview --save-plan` writes and `skyiac up --plan` applies. It holds no secret in clear."""

    skyiac_plan: Literal[1] = Field(
        description="The version of this format."
    )  # First: the workdir's digest looks for it.
    skyiac_version: str
    id: str = Field(pattern="^[0-9a-f]{32}$")
    path: str = Field(description="The file or directory that was previewed, as it was given.")
    backend: str | None = Field(description="Null is the private backend of whoever applies it.")
    overrides: Overrides = Field(description="The flags of the preview, less the secrets.")
    stacks: tuple[SavedStack, ...]
    removals: tuple[SavedRemoval, ...]
    orphans: tuple[Orphan, ...]
    signing_key: dict[str, Any] | None = Field(
        None, description="Under `state.secrets_provider`: the key of the signature, as that service wrapped it."
    )
    seal: str = Field("", pattern="^[0-9a-f]*$", description="The rest, signed with the passphrase or that key.")
    checksum: str = Field("", description="A digest of the rest and the signature.")

    @property
    def has_work(self) -> bool:
        return bool(self.removals) or any(each.engine_plan for each in self.stacks)


@dataclass(frozen=True)
class Keys:
    """Makes keyed digests, which reveal nothing without the passphrase or the key service."""

    passphrase: str = field(repr=False)
    """Under a key service, the plan's own key."""
    plan_id: str
    wrapped: dict[str, Any] | None = None
    """That key, as the plan carries it."""

    def of_secret(self, name: str, value: str) -> str:
        # Slow, since both the passphrase and the secret may be ones that can be guessed.
        return self._stretch(json.dumps([self.passphrase, name, value])).hex()

    def of_text(self, text: str) -> str:
        return hmac.new(self._key, text.encode(errors="surrogatepass"), "sha256").hexdigest()

    @cached_property
    def _key(self) -> bytes:
        return self._stretch(json.dumps([self.passphrase]))

    def _stretch(self, text: str) -> bytes:
        return hashlib.scrypt(text.encode(), salt=self.plan_id.encode(), n=1 << 14, r=8, p=1, dklen=32)


@cache
def saved_plan_schema() -> dict[str, Any]:
    return {"$schema": _DIALECT, **SavedPlan.model_json_schema()}


def plan_schema() -> dict[str, Any]:
    """Returns the schema of any plan: what `compile` prints and a policy checks, or a saved plan."""
    return {"$schema": _DIALECT, "type": "object", **TypeAdapter(Plan | VolumePlan | SavedPlan).json_schema()}


def signed_text(plan: SavedPlan, keys: Keys) -> str:
    document = plan.model_dump(mode="json", exclude={"seal", "checksum"}) | {"signing_key": keys.wrapped}
    document["seal"] = keys.of_text(_canonical(document))
    document["checksum"] = _checksum(document)
    return json.dumps(document, indent=2) + "\n"


@dataclass(frozen=True)
class PlanFile:
    """An intact saved plan of this version. Its signature can be checked only once its backend is known."""

    name: str
    plan: SavedPlan
    signed: str

    def check_signature(self, keys: Keys) -> None:
        if hmac.compare_digest(keys.of_text(self.signed).encode(), self.plan.seal.encode()):
            return
        if keys.wrapped:
            raise SkyiacError("plan-altered", f"{self.name} was altered after it was saved", _PREVIEW_AGAIN)
        message = f"{self.name} was saved with another passphrase, or was altered"
        raise SkyiacError("wrong-passphrase", message, "set PULUMI_CONFIG_PASSPHRASE as it was for the preview")


def read_plan(path: Path, name: str) -> PlanFile:
    from jsonschema import Draft202012Validator
    from jsonschema.exceptions import best_match

    document = _read_document(path, name)
    refuse_if_newer(document["skyiac_plan"], 1, name)
    if (version := document.get("skyiac_version")) != VERSION:
        message = f"{name} was saved by skyiac version {str(version)[:40]}, and this is {VERSION}"
        raise SkyiacError("plan-version", message, _PREVIEW_AGAIN)
    with suppress(ValidationError, RecursionError):  # A checksum proves little, since anybody can make it good.
        if problem := best_match(Draft202012Validator(saved_plan_schema()).iter_errors(document)):
            message = f"{name} was altered: {problem.json_path} is not as saved"
            raise SkyiacError("plan-altered", message, _PREVIEW_AGAIN)
        if document.pop("checksum", None) == _checksum(document):
            signed = _canonical({key: value for key, value in document.items() if key != "seal"})
            return PlanFile(name, SavedPlan.model_validate(document), signed)
    raise SkyiacError("plan-altered", f"{name} was altered after it was saved", _PREVIEW_AGAIN)


def _read_document(path: Path, name: str) -> dict[str, Any]:
    try:
        with open(path, "rb") as file:
            content = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise SkyiacError("unreadable-file", f"cannot read {name}: {error.strerror}") from None
    try:
        document = json.loads(content) if len(content) <= MOST_BYTES else None
    except (ValueError, RecursionError):
        document = None
    if not isinstance(document, dict) or "skyiac_plan" not in document:
        raise SkyiacError("not-a-plan", f"{name} is not a saved plan, or was cut short or altered", _PREVIEW_AGAIN)
    return document


def _canonical(document: dict[str, Any]) -> str:
    """Returns canonical JSON, so that a change of line endings does not alter a plan's digest."""
    return json.dumps(document, sort_keys=True, separators=(",", ":"))


def _checksum(document: dict[str, Any]) -> str:
    return hashlib.sha256(_canonical(document).encode()).hexdigest()
