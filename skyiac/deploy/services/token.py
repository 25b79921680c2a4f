"""Reads the bearer token of a service."""

from skyiac.compiler.service_secrets import TOKEN
from skyiac.deploy.clusters.connection import unknown_stack
from skyiac.errors import SkyiacError
from skyiac.state.backend import Kind, StackId
from skyiac.state.store import Store


def read_token(store: Store, name: str) -> str:
    """The token is encrypted in the front's state, so this takes the engine and the passphrase."""
    if not (front := store.read(StackId(Kind.CLUSTER, name))).exists:
        raise unknown_stack(store, front.id)
    if (service := front.summary.service) is None:
        hint = f"name its service, {front.parent}" if front.is_replica else "only a file with `service` makes one"
        raise SkyiacError("not-a-service", f"{front.id} is not a service, so it has no token", hint)
    if not service.has_token:
        raise SkyiacError("no-token", f"service {name} asks for no token", "`service.auth: token` makes it ask for one")
    if (token := store.reveal(front.id).submitted.get("secrets", {}).get(TOKEN)) is None:
        hint = f"one is made once its front is up, and `skyiac status {name}` shows how that stands"
        raise SkyiacError("no-token", f"service {name} has no token yet", hint)
    return str(token)
