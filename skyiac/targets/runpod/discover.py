"""Discovery for RunPod. Every compilation calls `is_enabled`, so the rest loads only on use."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from skyiac.compiler.model.config import Config
from skyiac.compiler.model.infra import Infra
from skyiac.compiler.plan import VolumePlan
from skyiac.errors import SkyiacError
from skyiac.loader.labelled import Labelled
from skyiac.loader.targets import Discovery, Supply
from skyiac.targets.runpod.api.credentials import find_credentials

if TYPE_CHECKING:
    from skyiac.targets.runpod.compile.catalog import Pod, RunpodFacts

_GPU_COUNTS = (1, 2, 4, 8)
"""The counts for which stock is asked. RunPod reports it for one count at a time."""
_TIMEOUT_S = 5
"""It is short, since a user is waiting for the answer and nothing is being created."""


class RunpodDiscovery(Discovery["RunpodFacts"]):
    def is_enabled(self, config: Config) -> bool:
        try:
            find_credentials()
        except SkyiacError:
            return False
        return True

    def require_account(self, config: Config) -> str:
        return f"the API key of {find_credentials().origin}"

    def discover(self, config: Config, places: Sequence[Infra]) -> "RunpodFacts":
        from skyiac.targets.runpod.compile.catalog import RunpodFacts

        try:
            return RunpodFacts(_pods_on_sale())
        except SkyiacError as error:
            return RunpodFacts(problem=error)

    def accelerators(self, config: Config, place: Infra) -> Iterator[Supply]:
        from skyiac.targets.runpod.compile.catalog import country_of

        for pod in _pods_on_sale():
            for centre in pod.stock if pod.gpus in _GPU_COUNTS else ():
                if place.region in (None, country_of(centre)) and place.zone in (None, centre):
                    name, *aliases = pod.gpu_names
                    infra = str(Infra("runpod", country_of(centre), centre))
                    yield Supply(
                        infra, name, pod.gpus, instance_type=pod.name, hourly_cost=pod.hourly, aliases=tuple(aliases)
                    )

    def pods_using(self, plan: VolumePlan) -> list[str]:
        from skyiac.targets.runpod.api.client import connect
        from skyiac.targets.runpod.api.volumes import pods_mounting, volumes_called

        with connect(_TIMEOUT_S) as api:
            volumes = volumes_called(api, plan.physical_name, plan.placement.zone or "")
            return pods_mounting(api, *(volume["id"] for volume in volumes))

    def labelled(self, config: Config, places: Sequence[Infra]) -> Iterator[Labelled]:
        from skyiac.targets.runpod.api.client import connect
        from skyiac.targets.runpod.api.volumes import LABELLED
        from skyiac.targets.runpod.compile.catalog import country_of

        with connect(_TIMEOUT_S) as api:
            found = [("pod", pod, pod.get("dataCenterId") or "") for pod in api.pods.all()]
            found += [("network volume", volume, volume["dataCenter"]) for volume in api.volumes.all()]
        for kind, item, centre in found:
            if named := LABELLED.fullmatch(item["name"]):
                infra = str(Infra("runpod", country_of(centre), centre))
                yield Labelled(infra, kind, item["name"], named["label"], f"delete {item['id']} in RunPod's console")


def _pods_on_sale() -> "list[Pod]":
    from concurrent.futures import ThreadPoolExecutor

    from skyiac.targets.runpod.api.client import connect
    from skyiac.targets.runpod.compile.catalog import cpu_pods, gpu_pods

    with connect(_TIMEOUT_S) as api, ThreadPoolExecutor() as pool:
        flavours = pool.submit(api.catalog, "cpus")
        gpus = pool.map(lambda count: api.catalog("gpus", cloud="SECURE", count=count), _GPU_COUNTS)
        try:
            return [*gpu_pods(dict(zip(_GPU_COUNTS, gpus, strict=True))), *cpu_pods(flavours.result())]
        except (LookupError, TypeError, AttributeError) as error:
            message = f"RunPod's price list is not as expected ({type(error).__name__}: {error})"
            raise SkyiacError("bad-catalog", message, "its format may have changed: upgrade skyiac") from None


DISCOVERY = RunpodDiscovery()
