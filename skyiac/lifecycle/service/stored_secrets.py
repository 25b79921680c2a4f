"""The secrets in a service's record: the front's, the wanted version's, and those of the version before."""

from collections.abc import Mapping

from skyiac.compiler.plan import ServicePlan
from skyiac.compiler.service_secrets import FRONT_IDENTITY, GATEWAY_IDENTITY, NEXT_IDENTITIES, TLS, TOKEN
from skyiac.state.service_record import ServiceRecord

Secrets = Mapping[str, str]

OF_FRONT = (TOKEN, TLS, FRONT_IDENTITY, GATEWAY_IDENTITY, NEXT_IDENTITIES)
"""These belong to no version, so they stay through a rollback."""
_PREVIOUS = "previous:"


def after_up(
    given: Secrets, stored: Secrets, before: ServiceRecord | None, after: ServiceRecord, service: ServicePlan
) -> dict[str, str]:
    """Returns what an `up` stores. It makes none, so that a saved plan holds no random value."""
    kept = {name: stored[name] for name in OF_FRONT if name in stored and (name != TLS or service.has_tls)}
    if after.previous is None:
        return {**kept, **given}
    earlier = of_wanted(stored) if before and before.version == after.previous.version else of_previous(stored)
    return {**kept, **{_PREVIOUS + name: value for name, value in earlier.items() if name not in OF_FRONT}, **given}


def of_wanted(stored: Secrets) -> dict[str, str]:
    return {name: value for name, value in stored.items() if not name.startswith(_PREVIOUS)}


def of_previous(stored: Secrets) -> dict[str, str]:
    own = {name.removeprefix(_PREVIOUS): value for name, value in stored.items() if name.startswith(_PREVIOUS)}
    return own | {name: stored[name] for name in OF_FRONT if name in stored}
