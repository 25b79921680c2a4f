"""Keeps the new jobs of a job group from running until all its members are up, and tells each where the others are."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from skyiac.client.peers import read_peers, set_peers
from skyiac.deploy.clusters.connection import cached_connection, connection_of
from skyiac.deploy.clusters.members import observe_members, read_members
from skyiac.deploy.preview.engine_preview import StackProposal
from skyiac.deploy.preview.proposal import Proposal
from skyiac.errors import SkyiacError
from skyiac.lifecycle.group import peers_of
from skyiac.lifecycle.phase import Up, phase_of
from skyiac.periodic import every
from skyiac.state.backend import StackId
from skyiac.state.group_summary import GroupSummary
from skyiac.state.store import Store
from skyiac.tokens import AGENT, JOB

_LEASE_SECONDS = 60


@contextmanager
def holding_back(proposal: Proposal) -> Iterator[None]:
    """The members that are up wait for as long as this is open. Without it they soon give up, and remove themselves."""
    store = proposal.store
    members = [each for each in proposal.stacks if each.state.is_cluster and each.engine_plan]
    if any(not each.state.outputs_of(AGENT) or each.desired.reruns > each.state.reruns for each in members):
        store.context.in_parallel(lambda each: _hold_new_job(store, each), members)

    def renew() -> None:
        store.context.in_parallel(lambda each: _defer_autostop(store, each.desired.stack), members)

    with every(_LEASE_SECONDS / 4, renew, ignoring=SkyiacError, join=True):
        yield


def start(store: Store, group: GroupSummary) -> None:
    """The caller holds the members' locks. A head that has gone meanwhile is told by whoever recovers it."""
    states = read_members(store, group)
    members = observe_members(store, states, holds_locks=True)
    peers = peers_of(group, members, is_started=True)

    def tell(task: str) -> None:
        with connection_of(store, states[task]).client() as client:
            set_peers(client, peers, is_needed=bool(peers.primaries))

    store.context.in_parallel(tell, [task for task, each in members.items() if each.peers not in (None, peers)])


def _hold_new_job(store: Store, each: StackProposal) -> None:
    """A member that is up from an earlier run would start its new job at once."""
    if isinstance(phase_of(each.state), Up) and any(change.type == JOB for change in each.preview.changes):
        with suppress(SkyiacError), connection_of(store, each.state).client() as client:
            set_peers(client, replace(read_peers(client), is_started=False))


def _defer_autostop(store: Store, stack: StackId) -> None:
    with suppress(SkyiacError):
        if connection := cached_connection(store, store.last_seen(stack)):
            with connection.client() as client:
                client.defer_autostop(_LEASE_SECONDS)
