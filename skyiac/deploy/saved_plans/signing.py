"""The key that signs a saved plan: the backend's passphrase, or a random one that its key service has wrapped."""

import secrets

from skyiac.deploy.saved_plans.saved_plan import Keys, PlanFile
from skyiac.engine.key_wrapping import unwrap, wrap
from skyiac.errors import SkyiacError
from skyiac.state import backend_status
from skyiac.state.encryption import wrapping_stack
from skyiac.state.store import Store


def new_keys(store: Store) -> Keys:
    plan_id = secrets.token_hex(16)
    if not store.backend.secrets_provider:
        return Keys(store.backend.passphrase(), plan_id)
    key = _purpose(store, plan_id) + secrets.token_hex(32)
    return Keys(key, plan_id, wrap(wrapping_stack(store), key))


def keys_of(store: Store, file: PlanFile) -> Keys:
    """The config says which key service to ask, and never the plan."""
    plan, hint = file.plan, "save a new one with `skyiac preview --save-plan`"
    if not (provider := store.backend.secrets_provider):
        return Keys(store.backend.passphrase(), plan.id)
    try:
        key = unwrap(wrapping_stack(store), plan.signing_key or {}, provider)
    except ValueError:
        raise SkyiacError("plan-altered", f"{file.name} is not signed with `state.secrets_provider`", hint) from None
    except SkyiacError as error:
        if error.code != "engine-failed":
            raise
        message = f"the key service does not open the signature of {file.name}: {error.message}"
        raise SkyiacError("plan-altered", message, f"check your access to the key, or {hint}") from None
    if not key.startswith(_purpose(store, plan.id)):
        raise SkyiacError("plan-altered", f"{file.name} was altered, or was saved before a `state rotate`", hint)
    return Keys(key, plan.id, plan.signing_key)


def _purpose(store: Store, plan_id: str) -> str:
    """Returns how a plan's key starts. Else a stack's secret whose value is known, such as its task, could sign."""
    key = backend_status.read_if_possible(store.backend).key
    return f"skyiac plan {plan_id} {key.id if key else ''} "
