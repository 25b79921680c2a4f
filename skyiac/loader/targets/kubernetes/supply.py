"""Each node's accelerators, and how many of them no pod holds."""

from collections import Counter
from collections.abc import Iterator

from skyiac.compiler.diagnostics import Span
from skyiac.compiler.model.cloud_config import KubernetesConfig
from skyiac.compiler.model.infra import Infra
from skyiac.compiler.targets.kubernetes.inventory import accelerators_held
from skyiac.compiler.targets.kubernetes.labels import names_of
from skyiac.compiler.targets.kubernetes.shape import allowed_nodes
from skyiac.errors import SkyiacError
from skyiac.loader.accelerators import Supply
from skyiac.loader.targets.kubernetes.discovery import discover, unless_forbidden
from skyiac.loader.targets.kubernetes.sightings import UNFINISHED_PODS
from skyiac.remote.kubernetes.api import Api, path_of

_UNLABELLED = "unlabelled"


def supply(config: KubernetesConfig, place: Infra) -> Iterator[Supply]:
    facts, flag = discover(config, [place]), Span(origin="--infra")
    for context in facts.choices(place.region, flag):
        nodes = allowed_nodes(facts.of(context, config, flag), config.for_context(context))
        if nodes is None:
            message = f"you may not list the nodes in the context `{context}`"
            raise SkyiacError("kubernetes-forbidden", message, "ask for the right to `list` `nodes`")
        equipped = [node for node in nodes if node.resource]
        held = _held_by_node(Api.of(context)) if equipped else None
        for node in equipped:
            reading = node.reading()
            free = None if held is None else max(0, node.count - held[node.name])
            yield Supply(
                infra=f"kubernetes/{context}",
                name=reading.name if reading else _UNLABELLED,
                count=node.count,
                free=free if node.accepts_pods else 0,
                node=node.name,
                aliases=names_of(reading.name) if reading else (),
            )


def _held_by_node(api: Api) -> Counter[str] | None:
    with unless_forbidden():
        held: Counter[str] = Counter()
        for pod in api.each(path_of("pods"), fieldSelector=UNFINISHED_PODS):
            held[pod["spec"].get("nodeName", "")] += accelerators_held(pod)
        return held
    return None
