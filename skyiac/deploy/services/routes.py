"""Tells a service's front where to send requests."""

import hashlib
import json
from collections.abc import Mapping

from skyiac.client.service import front as front_client
from skyiac.client.service.messages import Route, Traffic
from skyiac.compiler.plan import ProbePlan
from skyiac.deploy.clusters.connection import connection_of
from skyiac.deploy.services.observe import ServiceView, address_of
from skyiac.errors import SkyiacError
from skyiac.lifecycle.service import stored_secrets
from skyiac.lifecycle.service.model import Replica
from skyiac.provider.front_config import front_config, probe_of
from skyiac.state.store import Store


def is_stale(view: ServiceView, routes: Mapping[int, Traffic]) -> bool:
    """Whether the front has answered, and has yet to be told something."""
    return view.report is not None and view.report.revision != _revision_of(view, routes)


def _revision_of(view: ServiceView, routes: Mapping[int, Traffic]) -> str:
    """Returns a digest of all that the front would be told. It needs no secret."""
    record = view.front.required_record
    settings = {name: value for name, value in record.plan["service"].items() if name != "templates"}
    addresses = [[number, traffic, address_of(view.states[number])] for number, traffic in sorted(routes.items())]
    content = [settings, record.required_service.version, record.required_service.secrets_revision, addresses]
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def push_routes(store: Store, view: ServiceView, routes: Mapping[int, Traffic], stored: Mapping[str, str]) -> None:
    service, record = view.front.cluster_plan.service, view.front.required_record.required_service
    assert service
    wanted = probe_of(service.probe, stored_secrets.of_wanted(stored))
    previous = record.previous and ProbePlan.model_validate(record.previous.service["probe"])
    earlier = probe_of(previous, stored_secrets.of_previous(stored)) if previous else wanted

    def route(replica: Replica) -> Route:
        state, rates = view.states[replica.id], service.scaling.target_qps
        assert state.summary.replica
        return Route(
            id=replica.id,
            address=address_of(state) or "",
            probe=wanted if replica.version == record.version else earlier,
            traffic=routes[replica.id],
            has_gateway=state.summary.replica.has_gateway,
            weight=rates.get(replica.place.accelerator or "", min(rates.values())) if isinstance(rates, dict) else 1,
        )

    routed = [route(each) for each in view.service.replicas if each.id in routes]
    config = front_config(service, stored, routed, _revision_of(view, routes))
    report = front_client.configure(connection_of(store, view.front).nodes[0], config)
    if report.revision != config.revision:
        raise SkyiacError("front-failed", f"its front does not serve: {report.problem}")
