"""Lists all that skyiac has created in a project, for any stack."""

import re
from collections.abc import Iterator

from skyiac.compiler.model.config import Config
from skyiac.loader.labelled import Labelled
from skyiac.targets.gcp.api.client import Api, GoogleError, Json, connect, last_part
from skyiac.targets.gcp.api.endpoints import Service
from skyiac.targets.gcp.compile.names import OWNER_LABEL
from skyiac.targets.gcp.compile.network import vpc_of
from skyiac.targets.gcp.compile.rates import region_of

_TIMEOUT_S = 10
_FIREWALL_RULE = re.compile("(?P<tag>.+-(?P<label>[0-9a-f]{12}))-(ssh|ports|internal)")


def all_labelled(project: str, config: Config) -> list[Labelled]:
    with connect(_TIMEOUT_S) as api:
        return [*_zonal(api, project), *_buckets(api, project), *_firewall_rules(api, vpc_of(config)[0] or project)]


def _zonal(api: Api, project: str) -> Iterator[Labelled]:
    def labelled(kind: str, command: str, zone: str, found: Json) -> Labelled:
        name = last_part(found["name"])
        removal = f"gcloud compute {command} delete {name} --zone {zone} --project {project}"
        return Labelled(f"gcp/{region_of(zone)}/{zone}", kind, name, found["labels"][OWNER_LABEL], removal)

    for kind in ("instance", "disk"):
        for each in api.in_every_zone(project, f"{kind}s", f"labels.{OWNER_LABEL}:*"):
            yield labelled(kind, f"{kind}s", last_part(each["zone"]), each)
    for each in _if_in_use(api, "tpu_v2", f"projects/{project}/locations/-/nodes", "nodes"):
        yield labelled("TPU", "tpus tpu-vm", each["name"].split("/")[3], each)


def _buckets(api: Api, project: str) -> Iterator[Labelled]:
    for each in _if_in_use(api, "storage", "b", "items", project=project):
        name, removal = each["name"], f"gcloud storage rm --recursive gs://{each['name']}"
        yield Labelled(f"gcp/{each['location'].lower()}", "bucket", name, each["labels"][OWNER_LABEL], removal)


def _firewall_rules(api: Api, project: str) -> Iterator[Labelled]:
    """Yield skyiac's firewall rules.

    A rule has no labels, so the owner label is in its name and in its one target tag.
    """
    for each in api.listing("compute", f"projects/{project}/global/firewalls"):
        if (parts := _FIREWALL_RULE.fullmatch(each["name"])) and each.get("targetTags") == [parts["tag"]]:
            removal = f"gcloud compute firewall-rules delete {each['name']} --project {project}"
            yield Labelled("gcp", "firewall rule", each["name"], parts["label"], removal)


def _if_in_use(api: Api, service: Service, path: str, key: str, **query: str) -> list[Json]:
    """List the labelled items of an optional service.

    Many accounts do not use TPUs or buckets, and may not list them.
    """
    try:
        return [each for each in api.listing(service, path, key, **query) if OWNER_LABEL in each.get("labels", {})]
    except GoogleError as error:
        if error.code in ("api-disabled", "permission-denied"):
            return []
        raise
