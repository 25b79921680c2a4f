"""The pods and data centres that meet a request, with their prices."""

from collections.abc import Sequence

from skyiac.compiler.diagnostics import Diagnostics, InvalidInputError, Span, listed
from skyiac.compiler.model.mounts import InlineVolume
from skyiac.compiler.model.resources import Resources
from skyiac.compiler.plan import Cost, Offer, Placement
from skyiac.compiler.targets import ClusterRequest
from skyiac.targets.common.compile.presets import Search
from skyiac.targets.runpod.compile.catalog import Pod, RunpodFacts, country_of, disk_hourly
from skyiac.targets.runpod.config import RunpodConfig

Request = ClusterRequest[RunpodFacts]

_MAX_PORTS = 100
_REGISTRY_PASSWORD = "SKYPILOT_DOCKER_PASSWORD"


def find_offers(request: Request) -> list[Offer]:
    """Return the cheapest of each kind in each data centre that has one, and the pod that is kept."""
    _check(request)
    needs, kept = request.resources, _kept(request)
    if problem := request.facts.problem:
        if kept:
            raise problem  # Not a mere refusal, which would move the cluster to another cloud.
        raise InvalidInputError.at(needs.span("cloud"), problem.code, problem.message, problem.hint)
    search = Search("RunPod pod", request.facts.pods, needs)
    search.require(
        needs.span("disk_size"),
        f"takes a disk of {needs.disk_size} GB",
        lambda pod: disk_of(pod, needs) >= needs.disk_size or "disk_size" not in needs.model_fields_set,
        "a pod with no GPU takes 10 or 15 GB for each vCPU; a network volume holds more",
    )
    stocked = sorted({centre for pod in search.left for centre in pod.stock})
    search.require(
        needs.span("region"),
        f"is free in {needs.region}" if needs.region else "is free now",
        lambda pod: bool(_centres(pod, request)),
        f"there is one in {listed(stocked, 'and')}" if stocked else "name a data centre, and pass `--retry-until-up`",
    )
    pods = sorted(search.left, key=lambda pod: (pod.hourly, pod.name))
    cheapest = {pod.kind: pod for pod in reversed(pods)}.values()
    return [
        _offer(pod, centre, needs)
        for pod in pods
        if pod in cheapest or (kept and kept.instance_type == pod.name)
        for centre in _centres(pod, request)
    ]


def disk_of(pod: Pod, needs: Resources) -> int:
    return min(needs.disk_size, pod.largest_disk_gb or needs.disk_size)


def check_place(country: str | None, centre: str | None, span: Span, problems: Diagnostics) -> None:
    if country and country_of(country.upper()):
        hint = f"write `infra: runpod/{country_of(country.upper())}/{country.upper()}`"
        problems.error(span, "unknown-region", f"`{country}` is a data centre, and a region is a country", hint)
    elif centre and not country_of(centre):
        hint = "write one such as `runpod/US/US-TX-3` or `runpod/RO/EU-RO-1`"
        problems.error(span, "unknown-zone", f"`{centre}` is not the name of a RunPod data centre", hint)
    elif centre and country not in (None, country_of(centre)):
        hint = f"write `infra: runpod/{country_of(centre)}/{centre}`"
        problems.error(span, "unknown-region", f"the data centre {centre} is not in `{country}`", hint)


def _kept(request: Request) -> Placement | None:
    return request.kept if request.kept and request.kept.cloud == "runpod" else None


def _centres(pod: Pod, request: Request) -> Sequence[str]:
    """Return the data centres to offer.

    A named one counts whatever its stock, and so does the current one, whose last pod may be this cluster's.
    """
    needs, kept = request.resources, _kept(request)
    if needs.zone:
        return [needs.zone]
    held = [kept.zone] if kept and kept.zone and kept.instance_type == pod.name else []
    return [centre for centre in dict.fromkeys([*held, *pod.stock]) if needs.region in (None, country_of(centre))]


def _offer(pod: Pod, centre: str, needs: Resources) -> Offer:
    placement = Placement(
        cloud="runpod",
        region=country_of(centre),
        zone=centre,
        instance_type=pod.name,
        accelerators=pod.accelerators_for(needs),
    )
    hourly = round(pod.hourly + disk_hourly(disk_of(pod, needs)), 6)
    return Offer(placement=placement, cost=Cost(hourly=hourly, while_stopped=0))


def _check(request: Request) -> None:
    """Raise for what RunPod cannot do."""
    task, needs, problems = request.task, request.resources, Diagnostics()

    def refuse(span: Span, message: str, hint: str) -> None:
        problems.error(span, "does-not-fit", message, hint)

    check_place(needs.region, needs.zone, needs.span("zone" if needs.zone else "region"), problems)
    if task.num_nodes > 1:
        refuse(task.span("num_nodes"), "a cluster on RunPod is one pod", "ask for one node, or use another cloud")
    for position, volume in enumerate(task.volumes):
        if isinstance(volume, InlineVolume):
            hint = "make a `runpod-network-volume`, and mount it by name"
            refuse(task.span("volumes", volume.path), "RunPod has no volume that ends with its pod", hint)
        elif position:
            hint = "keep all of it in one volume, in different directories"
            refuse(task.span("volumes", volume.path), "skyiac mounts only one volume in a RunPod pod", hint)
    for key in ("disks", "local_disk"):
        if getattr(needs, key):
            refuse(needs.span(key), "a RunPod pod has no disk but its own", "mount a `runpod-network-volume`")
    if needs.use_spot:
        refuse(needs.span("use_spot"), "RunPod's API offers no spot pods", "remove `use_spot`")
    if sum(span.last - span.first + 1 for span in needs.ports) > _MAX_PORTS:
        refuse(needs.span("ports"), f"skyiac exposes at most {_MAX_PORTS} ports of a pod", "open fewer")
    if _REGISTRY_PASSWORD in (*task.envs, *task.secrets) and not request.config.section(RunpodConfig).registry_id:
        span = task.span("secrets" if _REGISTRY_PASSWORD in task.secrets else "envs", _REGISTRY_PASSWORD)
        hint = "save them in RunPod's console, and put their id in `runpod.registry_id`"
        refuse(span, "skyiac does not send a registry's credentials to RunPod", hint)
    problems.raise_errors()
