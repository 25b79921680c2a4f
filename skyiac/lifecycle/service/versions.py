"""Decides whether an `up` starts a new version of a service, and what a rollback restores."""

from collections.abc import Mapping
from dataclasses import replace

from skyiac.compiler.plan import Plan, ServicePlan
from skyiac.compiler.replicas import same_replicas
from skyiac.lifecycle.service.stored_secrets import OF_FRONT
from skyiac.state.record import Record
from skyiac.state.service_record import FailedVersion, ProvenVersion, ServiceRecord

_FRONT_SETTINGS = ("port", "has_token", "has_tls", "stream_timeout", "queue_timeout")
"""Clients have seen these since the `up`, so a rollback keeps them."""


def after_up(
    before: Record | None, plan: Plan, given: Mapping[str, str], stored: Mapping[str, str], *, rerun: bool
) -> ServiceRecord:
    """`given` are the secrets that the file and the flags name, and `stored` those of `before`."""
    if before is None or (old := before.service_record) is None:
        return ServiceRecord()
    changed = {name for name, value in given.items() if stored.get(name) != value}
    record = replace(old, failed=None, secrets_revision=old.secrets_revision + (not changed.isdisjoint(OF_FRONT)))
    has_new_secrets = any(name not in OF_FRONT or _is_given_to_replicas(name, plan) for name in changed)
    service = ServicePlan.model_validate(before.plan["service"])
    assert plan.service
    if not (rerun or old.failure or has_new_secrets) and _keeps_replicas(service, plan.service):
        return record
    proven = ProvenVersion(old.version, before.plan["service"], before.plan["choices"])
    version, previous = old.last_version + 1, proven if old.is_proven else old.previous
    return replace(record, version=version, last_version=version, is_proven=False, previous=previous)


def after_failure(record: Record, failed: FailedVersion) -> Record:
    """Returns the record at the previous version, or with none, one that wants no replica."""
    service = record.required_service
    if (previous := service.previous) is None:
        return record.with_service(replace(service, failed=failed))
    settings = {name: record.plan["service"][name] for name in _FRONT_SETTINGS}
    plan = record.plan | {"service": previous.service | settings, "choices": previous.choices}
    restored = replace(service, version=previous.version, is_proven=True, previous=None, failed=failed)
    return replace(record, plan=plan).with_service(restored)


def _keeps_replicas(old: ServicePlan, new: ServicePlan) -> bool:
    """Another request as the probe is tried on new replicas first: a wrong one would take out all that serve."""
    request = {"path", "body", "headers"}
    return same_replicas(old, new) and old.probe.model_dump(include=request) == new.probe.model_dump(include=request)


def _is_given_to_replicas(name: str, plan: Plan) -> bool:
    return plan.service is not None and name in plan.service.templates[0].secrets
