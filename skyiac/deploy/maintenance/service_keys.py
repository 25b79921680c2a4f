"""Replaces the certificates between a service's front and its gateways, while it serves.

Each step is stored before any node takes it, and every node takes it before the next is stored.
"""

import json
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace

from skyiac.client.service import identities
from skyiac.client.service.front import set_identity
from skyiac.compiler.service_secrets import FRONT_IDENTITY, GATEWAY_IDENTITY, NEXT_IDENTITIES
from skyiac.deploy.clusters.connection import connection_of
from skyiac.deploy.maintenance.cluster_keys import Waiting, has_old_keys
from skyiac.deploy.services.record import read_secrets, write_secrets
from skyiac.engine.deployment import Resource
from skyiac.engine.secrets import marked_secret, revealed
from skyiac.errors import SkyiacError
from skyiac.remote.node import Node
from skyiac.state.backend import Kind
from skyiac.state.locks import Locks
from skyiac.state.parents import children_last_seen
from skyiac.state.state import StackState
from skyiac.state.store import Store
from skyiac.tokens import RECORD


def with_next_identities(resource: Resource) -> Resource:
    """Returns a front's record with another pair to take, and any other resource as it is. It needs their secrets."""
    if resource.type != RECORD or FRONT_IDENTITY not in (stored := revealed(resource.inputs).get("secrets") or {}):
        return resource
    values = stored | {NEXT_IDENTITIES: json.dumps([*json.loads(stored.get(NEXT_IDENTITIES, "[]")), identities.make()])}
    return replace(resource, inputs=resource.inputs | {"secrets": {key: marked_secret(values[key]) for key in values}})


def has_old_identities(state: StackState) -> bool:
    return state.is_front and NEXT_IDENTITIES in (state.submitted.get("secrets") or ())


def next_step(stored: Mapping[str, str]) -> dict[str, str]:
    """Returns the secrets that follow `stored`, once every node has those."""
    wanted, *later = json.loads(stored[NEXT_IDENTITIES])
    now = {name: stored[name] for name in (FRONT_IDENTITY, GATEWAY_IDENTITY)}
    after = {name: identities.step_towards(now[name], goal) for name, goal in zip(now, wanted, strict=True)}
    if after != now:
        return {**stored, **after}
    rest = {name: value for name, value in stored.items() if name != NEXT_IDENTITIES}
    return rest | ({NEXT_IDENTITIES: json.dumps(later)} if later else {})


def renew_identities(store: Store, seen: StackState) -> Waiting | None:
    """The backend must be closed. One service's failure is its result, so that it holds up no other."""
    try:
        with ExitStack() as held:
            locks = Locks(store, held)
            front = locks.read(seen.id)
            store.read_all(Kind.CLUSTER)
            replicas = [each for each in children_last_seen(store, front.id.name) if each.is_replica]
            head, *gateways = (_head_of(store, each) for each in (front, *filter(_has_gateway, replicas)))
            stored = read_secrets(store, front)
            while NEXT_IDENTITIES in stored:
                _push(store, head, gateways, stored)
                front = write_secrets(store, front, locks, stored := next_step(stored))
    except SkyiacError as error:
        store.context.interrupt.check()
        return Waiting(seen.id.name, f"its certificates were not replaced: {error.message}")
    return None


def _has_gateway(replica: StackState) -> bool:
    return bool(replica.summary.replica and replica.summary.replica.has_gateway)


def _head_of(store: Store, state: StackState) -> Node:
    if state.queued or not state.is_complete or has_old_keys(state):
        raise SkyiacError("cluster-not-ready", f"{state.id.name} is not up with new keys yet")
    return connection_of(store, state).nodes[0]


def _push(store: Store, front: Node, gateways: Sequence[Node], stored: Mapping[str, str]) -> None:
    set_identity(front, stored[FRONT_IDENTITY], is_gateway=False)
    store.context.in_parallel(lambda node: set_identity(node, stored[GATEWAY_IDENTITY], is_gateway=True), gateways)
