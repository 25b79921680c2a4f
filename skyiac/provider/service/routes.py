"""The resource for what a service's front is told. An update moves the traffic once all new replicas are ready.

If one does not get ready the update fails, and the old replicas serve on. Pulumi then deletes nothing, so new replicas
that bill are left to their autodown. They stay in the front's config as `draining`, which tells `ReplicaSet` of that.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from secrets import token_hex
from typing import Any

from pydantic import BaseModel, Field

from skyiac.client.service import front as front_client
from skyiac.client.service.messages import FrontConfig, FrontReport, Route, Traffic
from skyiac.client.service.timeouts import DRAIN_TIMEOUT, SETUP_TIMEOUT
from skyiac.compiler.plan import ServicePlan
from skyiac.errors import SkyiacError
from skyiac.provider.front_config import front_config, probe_of
from skyiac.provider.resource import Outputs, Resource
from skyiac.provider.service.servers import Replica, Server
from skyiac.remote.node import Node

_INTERVAL = 0.5
_FRONT_TIMEOUT = 120


class RoutesInputs(BaseModel):
    front: dict[str, Any] = Field(repr=False)
    """The front's node."""
    service: ServicePlan
    """Its settings, with no templates."""
    has_gateways: bool
    has_autodown: bool = False
    """Whether a replica ends its bill once it has no job."""
    secrets: dict[str, str] = Field(default_factory=dict, repr=False)
    replicas: list[Replica] = Field(default_factory=list)

    def routes(self, replicas: Sequence[Replica], traffic: Traffic) -> list[Route]:
        probe = probe_of(self.service.probe, self.secrets)
        return [Route(each.id, each.address, probe, traffic, self.has_gateways) for each in replicas]

    def config(self, routes: Sequence[Route], revision: str | None = None) -> FrontConfig:
        config = front_config(self.service, self.secrets, routes, revision or token_hex(8))
        return replace(config, host="") if self.has_gateways else config


class RoutesOutputs(Outputs):
    revision: str


class Routes(Resource[RoutesInputs, RoutesOutputs]):
    inputs = RoutesInputs
    outputs = RoutesOutputs

    def create(self, inputs: RoutesInputs) -> RoutesOutputs:
        return self._start_front(inputs, inputs.replicas)

    def update(self, old: RoutesInputs, outputs: RoutesOutputs, new: RoutesInputs) -> RoutesOutputs:
        added = [each for each in new.replicas if not any(map(each.is_same, old.replicas))]
        proven = {(each.id, each.version) for each in old.replicas}
        unproven = [each for each in added if (each.id, each.version) not in proven]
        if old.front["incarnation"] != new.front["incarnation"]:
            return self._start_front(new, unproven)
        front, ids = _Front(new), {each.id for each in new.replicas}
        leaving = [each for each in old.replicas if each.id not in ids]
        _require_own_addresses(added, leaving)
        if added:
            serving = old.routes([each for each in old.replicas if each.id not in {one.id for one in added}], "active")
            trial = old.config([*serving, *new.routes(added, "standby")])
            try:
                self._await_ready(front, trial, added, new.service.probe.initial_delay)
            except SkyiacError:
                if new.has_autodown and unproven:
                    self._retire(front, old, unproven)
                else:
                    with suppress(SkyiacError):  # The old replicas take the traffic in either config.
                        front.configure(old.config(old.routes(old.replicas, "active"), outputs.revision))
                raise
        active = new.routes(new.replicas, "active")
        if leaving:
            front.configure(new.config([*active, *old.routes(leaving, "draining")]))
            self._drain(front, leaving, max(DRAIN_TIMEOUT, old.service.stream_timeout))
        front.configure(config := new.config(active))
        return RoutesOutputs(revision=config.revision)

    def read(self, inputs: RoutesInputs, outputs: RoutesOutputs) -> RoutesOutputs:
        report = _Front(inputs).report()
        fault = report.problem or ("it has another config" if report.revision != outputs.revision else None)
        return outputs.model_copy(update={"fault": fault and f"the front does not serve as it should: {fault}"})

    def delete(self, inputs: RoutesInputs, outputs: RoutesOutputs | None) -> None:
        pass

    def _start_front(self, inputs: RoutesInputs, unproven: Sequence[Replica]) -> RoutesOutputs:
        front = _Front(inputs)
        front.configure(inputs.config([]))  # A front that cannot serve is known before any `setup` is waited for.
        config = inputs.config(inputs.routes(inputs.replicas, "active"))
        try:
            self._await_ready(front, config, inputs.replicas, inputs.service.probe.initial_delay)
        except SkyiacError:
            if inputs.has_autodown:
                self._retire(front, inputs, unproven)
            raise
        return RoutesOutputs(revision=config.revision)

    def _retire(self, front: "_Front", inputs: RoutesInputs, replicas: Sequence[Replica]) -> None:
        """End the bill of `replicas`. The front is told first, or the next update would count on them."""
        serving = [each for each in inputs.replicas if each.id not in {one.id for one in replicas}]
        try:
            front.configure(inputs.config([*inputs.routes(serving, "active"), *inputs.routes(replicas, "draining")]))
        except SkyiacError as error:
            self.context.notify(f"the new replicas bill until the next `pulumi up`, since {error.message}")
            return
        for each in replicas:
            try:
                Server(each).cancel()
            except SkyiacError as error:
                self.context.notify(f"replica {each.id} may bill until the next `pulumi up`: {error.message}")

    def _await_ready(self, front: "_Front", config: FrontConfig, replicas: Sequence[Replica], delay: float) -> None:
        """Give the front `config` once the servers have started. Before that, an earlier one may pass the probe."""
        servers, timeout = [Server(each) for each in replicas], max(SETUP_TIMEOUT, delay)
        self.context.report("waiting for the replicas' setup")
        for _ in _polling(timeout):
            if not (late := [each for each in servers if not each.has_started()]):
                break
        else:
            raise late[0].failure(f"its `setup` did not end in {timeout:g} s")
        front.configure(config)
        self.context.report("waiting for the replicas to get ready")
        for _ in _polling(delay):
            report = front.report()
            healths = {each: report.replicas.get(each.replica.id) for each in servers}
            if not (late := [each for each, health in healths.items() if not (health and health.is_ready)]):
                return
            for each in late:
                each.has_started()  # It raises for one that keeps exiting.
        cause = health.problem if (health := healths[late[0]]) else report.problem
        raise late[0].failure(f"`initial_delay_seconds` ({delay:g}) has passed" + f": {cause}" * bool(cause))

    def _drain(self, front: "_Front", replicas: Sequence[Replica], timeout: float) -> None:
        self.context.report("draining the old replicas")
        for _ in _polling(timeout):
            healths = front.report().replicas
            if all(each.id in healths and not healths[each.id].in_flight for each in replicas):
                return
        self.context.notify(f"the requests that old replicas still had after {timeout:g} s are cut off")


class _Front:
    def __init__(self, inputs: RoutesInputs) -> None:
        self._node = Node.from_json(inputs.front)

    def report(self) -> FrontReport:
        try:
            return front_client.report(self._node)
        except SkyiacError as error:
            return FrontReport(None, problem=error.message)

    def configure(self, config: FrontConfig) -> None:
        """Return once it is in effect. A front whose job is still starting finds it by itself."""
        report = front_client.configure(self._node, config)
        for _ in _polling(_FRONT_TIMEOUT):
            if report.revision == config.revision:
                return
            if report.revision:  # It serves by an earlier config.
                break
            report = self.report()
        raise SkyiacError("front-failed", f"the front does not serve: {report.problem}")


def _require_own_addresses(added: Sequence[Replica], leaving: Sequence[Replica]) -> None:
    """The old replica would pass the probe for the new one."""
    taken = {each.address: each.id for each in leaving}
    for each in (each for each in added if each.address in taken):
        message = f"replica {each.id} would listen at {each.address}, where replica {taken[each.address]} still does"
        raise SkyiacError("does-not-fit", message, "make room, or first apply it with `replicas: 0`")


def _polling(timeout: float) -> Iterator[None]:
    """Yield at once, and then at intervals until the time is up."""
    deadline = time.monotonic() + timeout
    yield
    while time.monotonic() < deadline:
        time.sleep(_INTERVAL)
        yield
