"""Turns a service's plan into what its front is told."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from urllib.parse import quote

from skyiac.client.service.messages import FrontConfig, Probe, Route, history_for
from skyiac.compiler.plan import ProbePlan, ServicePlan
from skyiac.compiler.service_secrets import FRONT_IDENTITY, TLS, TOKEN


def front_config(
    service: ServicePlan, secrets: Mapping[str, str], routes: Sequence[Route], revision: str
) -> FrontConfig:
    is_on_this_machine = all(each.replica and not each.replica.has_gateway for each in service.templates)
    return FrontConfig(
        revision=revision,
        port=service.port,
        routes=tuple(routes),
        balancing=service.balancing,
        stream_timeout=service.stream_timeout,
        queue_timeout=service.queue_timeout,
        history=history_for(service.scaling.upscale_delay, service.scaling.downscale_delay),
        token=secrets[TOKEN] if service.has_token else None,
        tls=secrets[TLS] if service.has_tls else None,
        identity=secrets.get(FRONT_IDENTITY),
        host="127.0.0.1" if is_on_this_machine else "",
    )


def probe_of(probe: ProbePlan, secrets: Mapping[str, str]) -> Probe:
    def filled(text: str, escape: Callable[[str], str] = str) -> str:
        return re.sub(r"\$\{(\w+)\}", lambda at: escape(secrets[at[1]]) if at[1] in secrets else at[0], text)

    return Probe(
        path=filled(probe.path, lambda value: quote(value, safe="")),
        body=probe.body and filled(probe.body, lambda value: json.dumps(value)[1:-1]),
        headers={name: filled(value) for name, value in probe.headers.items()},
        timeout=probe.timeout,
        interval=probe.interval,
    )
