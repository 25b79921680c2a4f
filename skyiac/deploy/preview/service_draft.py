"""What a service's desired stack has beyond a cluster's: its version, and the secrets that skyiac keeps for it."""

from collections.abc import Mapping
from dataclasses import replace

from skyiac.compiler.diagnostics import InvalidInputError
from skyiac.compiler.plan import Plan
from skyiac.compiler.service_secrets import TLS, TOKEN
from skyiac.deploy.preview.desired_stack import DesiredStack
from skyiac.deploy.preview.sources import Source
from skyiac.lifecycle.service import stored_secrets, versions
from skyiac.state.state import StackState
from skyiac.state.store import Store


def as_service(desired: DesiredStack, source: Source, state: StackState, store: Store, *, rerun: bool) -> DesiredStack:
    """Returns any other stack as it is. A desired record that has its version, as in a saved plan, keeps it."""
    plan, record = desired.plan, desired.record
    if not (isinstance(plan, Plan) and plan.service):
        return desired
    if desired.stored_as != desired.stack:
        message, hint = "a service cannot be renamed", "bring up the new name, and then `skyiac down` the old"
        raise InvalidInputError.at(source.model.span("renamed_from"), "not-deployable", message, hint)
    before = state.record if state.record and state.record.service else None
    stored: Mapping[str, str] = store.reveal(state.id).submitted.get("secrets", {}) if before else {}
    given = {name: value for name in (TOKEN, TLS) if (value := source.loaded.secrets.get(name))} | dict(desired.secrets)
    if record.service is None:
        record = record.with_service(versions.after_up(before, plan, given, stored, rerun=rerun))
    earlier = before.service_record if before else None
    values = stored_secrets.after_up(given, stored, earlier, record.required_service, plan.service)
    # The flags for jobs are not for the front's, which must go on serving.
    return replace(
        desired, record=replace(record, reruns=0), secrets=values, reruns=0, replace_job=False, no_setup=False
    )
