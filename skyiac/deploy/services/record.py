"""Changes a service's record without its file. The caller holds the lock of its front."""

from collections.abc import Mapping
from dataclasses import replace
from secrets import token_urlsafe

from skyiac.client.service import identities
from skyiac.compiler.plan import Plan
from skyiac.compiler.service_secrets import FRONT_IDENTITY, GATEWAY_IDENTITY, TOKEN
from skyiac.deploy.apply.stored_update import desired_from_state, write
from skyiac.lifecycle.service import stored_secrets, versions
from skyiac.state.history.recording import recorded_upkeep
from skyiac.state.locks import Locks
from skyiac.state.record import Record
from skyiac.state.service_record import FailedVersion
from skyiac.state.state import StackState
from skyiac.state.store import Store


def make_secrets(store: Store, front: StackState, locks: Locks) -> StackState:
    """Stores a token and certificates, where the service needs some and has none."""
    assert front.summary.service
    stored = front.submitted.get("secrets", {})
    made = {TOKEN: token_urlsafe(32)} if front.summary.service.has_token and TOKEN not in stored else {}
    if FRONT_IDENTITY not in stored:
        made[FRONT_IDENTITY], made[GATEWAY_IDENTITY] = identities.make()
    return _write(store, front, locks, front.required_record, read_secrets(store, front) | made) if made else front


def mark_proven(store: Store, front: StackState, locks: Locks) -> StackState:
    record = front.required_record
    return _write(store, front, locks, record.with_service(replace(record.required_service, is_proven=True)))


def give_up(store: Store, front: StackState, locks: Locks, reason: str, replica: int | None) -> StackState:
    """Records that the wanted version has failed, and goes back to the previous one if there is one."""
    service = front.required_record.required_service
    record = versions.after_failure(front.required_record, FailedVersion(service.version, reason, replica))
    restored = stored_secrets.of_previous(read_secrets(store, front)) if service.previous else None
    with recorded_upkeep(store, "rollback", front, f"version {service.version} has failed: {reason}") as recording:
        return _write(recording.store, front, locks, record, restored)


def read_secrets(store: Store, front: StackState) -> dict[str, str]:
    return dict(store.reveal(front.id).submitted.get("secrets", {}))


def write_secrets(store: Store, front: StackState, locks: Locks, values: Mapping[str, str]) -> StackState:
    return _write(store, front, locks, front.required_record, values)


def _write(
    store: Store, front: StackState, locks: Locks, record: Record, values: Mapping[str, str] | None = None
) -> StackState:
    desired = replace(desired_from_state(store, front, Plan.model_validate(record.plan)), record=record)
    return write(store, front, locks, desired if values is None else replace(desired, secrets=values))
