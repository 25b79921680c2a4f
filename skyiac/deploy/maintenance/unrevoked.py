"""What somebody who had the old key may still use after a rotation, since skyiac cannot replace it."""

from collections.abc import Iterable, Iterator, Sequence

from skyiac.compiler.hosted import HOSTED_CONTROLLER
from skyiac.compiler.service_secrets import ALL, TOKEN
from skyiac.deploy.maintenance.hold import users_stacks
from skyiac.state.backend import Backend
from skyiac.state.object_location import files_of
from skyiac.state.state import StackState
from skyiac.targets import spec_for


def unrevoked(backend: Backend, states: Sequence[StackState]) -> list[str]:
    """Returns a line for each thing, with how to revoke it."""
    clusters = [state for state in states if state.is_cluster and state.record and not state.is_removed]
    return [*_of_backend(backend), *_of_targets(clusters), *_of_tasks(clusters)]


def _of_backend(backend: Backend) -> Iterator[str]:
    yield "credentials for clouds and for the backend: revoke them where they were issued"
    if files_of(backend) is None:
        yield f"the earlier states that {backend} keeps, with the secrets that they had"
    elif backend.directory:
        yield "backups of the backend, and copies that were taken, with the secrets that they had"
    else:
        yield "copies that were taken, and old versions if the bucket keeps those, with the secrets that they had"
    if backend.secrets_provider:
        yield f"the right to use the key {backend.secrets_provider}: take it away in the key service"
    if own := users_stacks(backend):
        yield f"the stacks of other Pulumi programs, which keep their key and their clusters' keys: {', '.join(own)}"


def _of_targets(clusters: Sequence[StackState]) -> Iterator[str]:
    if clusters:
        yield "whatever somebody has added to a node, such as a key of their own: only a new node is free of that"
    for cloud in sorted({state.summary.cloud for state in clusters}):
        if access := spec_for(cloud).own_access:
            yield f"{access}: {_names(state for state in clusters if state.cloud == cloud)}"


def _of_tasks(clusters: Sequence[StackState]) -> Iterator[str]:
    for state in (each for each in clusters if not each.is_replica):
        names = {name.rpartition(":")[2] for name in state.submitted.get("secrets") or ()}
        if state.id.name == HOSTED_CONTROLLER:
            yield "the credentials that the hosted controller was given: pass new ones to `skyiac controller up`"
        elif own := sorted(names - set(ALL)):
            yield f"the values of the secrets of {state.id.name}: {', '.join(own)}; change them, and run its `up`"
        if TOKEN in names:
            yield f"the token of service {state.id.name}, which its clients hold: `up --secret {TOKEN}` replaces it"
        if state.summary.service and state.summary.service.has_tls:
            yield f"the key in `tls.keyfile` of service {state.id.name}: renew it, and run its `up`"


def _names(states: Iterable[StackState]) -> str:
    return ", ".join(state.id.name for state in states)
