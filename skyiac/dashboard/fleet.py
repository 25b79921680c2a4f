"""What the dashboard knows of a backend. It asks only while a page does, and pages share the answers."""

import asyncio
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from skyiac.client.agent import AgentInfo
from skyiac.client.observer import Observer
from skyiac.client.status_report import StatusReport
from skyiac.controller.service_status import ServiceStatus, observe_answering, service_status
from skyiac.controller.status import ClusterStatus, quick_observation, status_of
from skyiac.dashboard.threads import in_thread
from skyiac.deploy.clusters.agents import ask_agent, should_answer
from skyiac.deploy.clusters.autostopped import autostops_among
from skyiac.deploy.clusters.connection import Connection, connection_of, require_active, unknown_stack
from skyiac.deploy.costs.spend import Spend, all_spend
from skyiac.deploy.launch_queue.reasons import current_reasons
from skyiac.deploy.services.observe import ServiceView
from skyiac.errors import SkyiacError
from skyiac.lifecycle.observation import Answer
from skyiac.state.backend import Kind, StackId
from skyiac.state.parents import child_order
from skyiac.state.replicas import is_replica_of
from skyiac.state.state import StackState
from skyiac.state.store import LISTING_TTL_SECONDS, Store
from skyiac.state.volumes import VolumeStatus, volume_status

_DIRECTORY_TTL_SECONDS = 1
_ANSWER_TTL_SECONDS = 8
_SERVICE_TTL_SECONDS = 3
_WAIT_FOR_ANSWERS_SECONDS = 1
_TIMEOUT_SECONDS = 8
"""How long a probe may hold its slot. After that, the agent's previous answer is discarded."""
_AGENTS_AT_ONCE = 48
_LOOK_UPS_AT_ONCE = 4  # Each may start an engine.
_NO_ANSWER_YET = SkyiacError("unreachable", "waiting for its agent to answer")


@dataclass(frozen=True)
class Stacks:
    clusters: list[StackState]
    volumes: list[VolumeStatus]
    spends: list[Spend]
    """Spend according to the states, without the autostops that they do not record yet."""
    reasons: dict[str, str]
    """Why each cluster in the launch queue waits."""


@dataclass(frozen=True)
class _Probe:
    """The result of probing a cluster."""

    fingerprint: str
    """The fingerprint of the cluster's state at the time."""
    at: float
    answer: Answer
    autostop: StatusReport | None = None


class Fleet:
    """A cache of a backend's stacks and their agents' answers. Only the event loop's thread may use it."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._reading: asyncio.Future[Stacks] | None = None
        self._read_at = 0.0
        self._probes: dict[str, _Probe] = {}
        self._services: dict[str, tuple[float, asyncio.Future[ServiceView | SkyiacError]]] = {}
        self._last_views: dict[str, ServiceView | SkyiacError] = {}
        self._asking: dict[str, asyncio.Task[None]] = {}
        self._observers: dict[str, tuple[Connection, Observer]] = {}
        self._agent_slots = asyncio.Semaphore(_AGENTS_AT_ONCE)
        self._look_up_slots = asyncio.Semaphore(_LOOK_UPS_AT_ONCE)

    async def stacks(self) -> Stacks:
        return await asyncio.shield(self._read_if_due())

    def _read_if_due(self) -> "asyncio.Future[Stacks]":
        ttl = _DIRECTORY_TTL_SECONDS if self.store.backend.directory else LISTING_TTL_SECONDS
        reading = self._reading
        if reading is None or (reading.done() and (reading.exception() or time.monotonic() - self._read_at > ttl)):
            reading = self._reading = in_thread(self._read)
            self._read_at = time.monotonic()
        return reading

    async def state_of(self, name: str) -> StackState:
        stack = StackId(Kind.CLUSTER, name)
        if not self.store.backend.directory and time.monotonic() - self._read_at > LISTING_TTL_SECONDS:
            # A teammate may have deleted the cluster, or made it again. Only the overview reports a failed listing.
            self._read_if_due().add_done_callback(lambda reading: reading.exception())
        if not (state := self.store.last_seen(stack)).exists:
            state = await in_thread(lambda: self.store.read(stack))
        if not state.exists:
            self._close_observer(name)
            raise unknown_stack(self.store, stack)
        return state

    async def statuses(self, states: Sequence[StackState]) -> list[ClusterStatus]:
        """Returns each cluster's status. A slow agent is waited for only once, and then shown by its last answer."""
        due = [state for state in states if should_answer(state) and self._is_due(state)]
        self._asking |= {state.id.name: asyncio.create_task(self._ask(state)) for state in due}
        if due:
            await asyncio.wait([self._asking[state.id.name] for state in due], timeout=_WAIT_FOR_ANSWERS_SECONDS)
        probes = [(state, self._last_probe(state)) for state in states]
        found = [status_of(self.store, state, quick_observation(each.answer, each.autostop)) for state, each in probes]
        pending = {each.name for each in found if each.status == "PENDING"}
        reasons = (
            {name: why for name, why in (await self.stacks()).reasons.items() if name in pending} if pending else {}
        )
        return [replace(each, details=reasons.get(each.name, each.details)) for each in found]

    async def service(self, front: StackState, clusters: Sequence[StackState]) -> ServiceStatus:
        """Returns a service with its replicas among `clusters`. A front that is slow to answer is not waited for."""
        name = front.id.name
        replicas = sorted((each for each in clusters if each.record and is_replica_of(each, front)), key=child_order)
        own, *others = await self.statuses([front, *replicas])
        asked_at, asking = self._services.get(name, (-math.inf, None))
        if asking is None or (asking.done() and time.monotonic() - asked_at > _SERVICE_TTL_SECONDS):
            asking = in_thread(lambda: observe_answering(self.store, front, [own, *others]))
            asked_at = time.monotonic()
            self._services[name] = asked_at, asking
        await asyncio.wait([asking], timeout=_WAIT_FOR_ANSWERS_SECONDS)
        if asking.done() or time.monotonic() - asked_at > _TIMEOUT_SECONDS:
            self._last_views[name] = asking.result() if asking.done() else _NO_ANSWER_YET
        pairs = list(zip(replicas, others, strict=True))
        return service_status(front, own, pairs, self._last_views.get(name, _NO_ANSWER_YET))

    def autostop_of(self, state: StackState) -> StatusReport | None:
        """Returns the report of an autostop that `statuses` has found, and that the state does not record yet."""
        return self._last_probe(state).autostop

    async def observer(self, name: str) -> Observer:
        """Returns the cluster's observer, which all requests share."""
        connection = await self.connection(name)
        if name not in self._observers or self._observers[name][0] != connection:
            self._close_observer(name)
            self._observers[name] = connection, Observer(connection.nodes[0], name)
        return self._observers[name][1]

    async def connection(self, name: str) -> Connection:
        state = await self.state_of(name)
        require_active(state)
        return await self._look_up(state)

    def close(self) -> None:
        for name in list(self._observers):
            self._close_observer(name)

    def _read(self) -> Stacks:
        clusters, volumes = (self.store.read_all(kind) for kind in (Kind.CLUSTER, Kind.VOLUME))
        plans = [state.summary for state in clusters if state.record]
        statuses = [volume_status(state, plans) for state in volumes if state.record]
        return Stacks(
            clusters, statuses, all_spend(self.store, [*clusters, *volumes]), current_reasons(self.store, clusters)
        )

    def _is_due(self, state: StackState) -> bool:
        is_stale = time.monotonic() - self._last_probe(state).at > _ANSWER_TTL_SECONDS
        return is_stale and state.id.name not in self._asking

    def _last_probe(self, state: StackState) -> _Probe:
        probe, fingerprint = self._probes.get(state.id.name), state.fingerprint
        return probe if probe and probe.fingerprint == fingerprint else _Probe(fingerprint, -math.inf, _NO_ANSWER_YET)

    async def _ask(self, state: StackState) -> None:
        name, autostop = state.id.name, self._last_probe(state).autostop
        try:
            answer = await self._ask_agent(state)
            if not autostop or isinstance(answer, AgentInfo):  # Otherwise it is still off, so its target is not asked.
                autostop = (await in_thread(lambda: autostops_among([state], {name: answer}))).get(name)
        finally:
            del self._asking[name]
        self._probes[name] = _Probe(state.fingerprint, time.monotonic(), answer, autostop)

    async def _ask_agent(self, state: StackState) -> Answer:
        try:
            connection = await self._look_up(state)
        except SkyiacError as error:
            return error
        async with self._agent_slots:
            asking = in_thread(lambda: ask_agent(connection, quick=True))
            if not (await asyncio.wait([asking], timeout=_TIMEOUT_SECONDS))[0]:
                self._probes[state.id.name] = replace(self._last_probe(state), answer=_NO_ANSWER_YET)
        return await asking

    async def _look_up(self, state: StackState) -> Connection:
        async with self._look_up_slots:
            return await in_thread(lambda: connection_of(self.store, state))

    def _close_observer(self, name: str) -> None:
        if kept := self._observers.pop(name, None):
            kept[1].close()
