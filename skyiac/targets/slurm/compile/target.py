"""Places and lowers clusters and volumes on Slurm."""

from collections.abc import Iterator, Sequence

from skyiac.compiler.diagnostics import Diagnostics, InvalidInputError, Span, did_you_mean, listed
from skyiac.compiler.model.volume import VolumeSpec
from skyiac.compiler.plan import AutostopPlan, Cost, IdleScripts, Location, Offer, Placement, Plan, StackPlan
from skyiac.compiler.script_tools import warn_of_missing
from skyiac.compiler.targets import BucketAccess, LoweredVolume, Target, VolumeRequest
from skyiac.compiler.work import asked_accelerators
from skyiac.errors import SkyiacError
from skyiac.targets.common.compile.shared_host import is_borrowed_directory, lower_links
from skyiac.targets.common.compile.volumes import check_host_path, host_path_of, report_missing
from skyiac.targets.slurm.compile.facts import Partition, SiteFacts, SlurmFacts, as_time
from skyiac.targets.slurm.compile.fit import Request, check_limits, shape_in
from skyiac.targets.slurm.compile.layout import AllocationLayout, DirectoryLayout, Shape, Site
from skyiac.targets.slurm.compile.mounts import lower_host_mounts, lower_image
from skyiac.targets.slurm.compile.options import options_for, why_reserved
from skyiac.targets.slurm.compile.script import batch_script
from skyiac.targets.slurm.config import SlurmConfig

_IDLE_MINUTES = 10
_REGISTRY_PASSWORD = "SKYPILOT_DOCKER_PASSWORD"


class Slurm(Target[SlurmFacts]):
    honoured = frozenset({"image_id"})
    shares_hosts = True
    mounts_host_paths = True
    is_reachable_while_stopped = True
    default_autostop = AutostopPlan(idle_minutes=_IDLE_MINUTES)

    def bucket_access(self, request: Request) -> BucketAccess:
        return BucketAccess(
            identity="the credential files in your home on the cluster",
            mount_problem="a mount would not outlast its allocation, and few Slurm sites allow FUSE",
        )

    def offers(self, request: Request) -> Sequence[Offer]:
        needs, refusals, offers = request.resources, Diagnostics(), []
        if request.role:
            message = "a service cannot run on Slurm, whose nodes have no lasting address"
            hint = "run the server as a task, and reach it with `skyiac ssh -N -L PORT`"
            raise InvalidInputError.at(request.task.span("service"), "does-not-fit", message, hint)
        if needs.disks:
            hint = "mount a `local-dir` volume or a `host_path` under `volumes`"
            raise InvalidInputError.at(needs.span("disks"), "does-not-fit", "Slurm has no cloud disks", hint)
        for name in [needs.region] if needs.region else request.facts.sites:
            try:
                site = _site(request.facts, name, needs.span("cloud"))
                lower_image(request, site)
                partitions = _partitions(request, site)
            except InvalidInputError as refusal:
                refusals.add(*refusal.diagnostics)
                continue
            for partition in partitions:
                try:
                    offers.append(_offer(request, name, partition))
                except InvalidInputError as refusal:
                    refusals.add(*refusal.diagnostics)
        if not offers:
            refusals.raise_errors()
        return offers

    def lower(self, request: Request, placement: Placement, diagnostics: Diagnostics) -> AllocationLayout:
        needs, settings, name = request.resources, request.config.section(SlurmConfig), placement.region or ""
        site = _site(request.facts, name, needs.span("cloud"))
        partition = next(each for each in site.partitions if each.name == placement.zone)
        if needs.image_id and needs.image_id.machine:
            message = "a machine image has no effect on Slurm, whose nodes stay as they are"
            diagnostics.warning(needs.span("image_id"), "ignored-key", message, "for a container, write `docker:IMAGE`")
        image = lower_image(request, site)
        if image and _REGISTRY_PASSWORD in (*request.task.secrets, *request.task.envs):
            message = f"{_REGISTRY_PASSWORD} has no effect on Slurm"
            hint = f"give {image.runtime} your login on the cluster itself"
            diagnostics.warning(needs.span("image_id"), "ignored-key", message, hint)
        warn_of_missing(request.task, None if image else site.tools, f"slurm/{name}", diagnostics)
        options = dict(_own_options(settings, name, partition, diagnostics))
        shape, account = _shape(request, name, partition), _kept_site(site.site, request.previous)
        recovers = needs.job_recovery is None or needs.job_recovery.strategy != "NONE"
        script = batch_script(
            account.python, partition.name, placement.num_nodes, shape, options, recovers=recovers, container=image
        )
        return AllocationLayout(
            site=account,
            shape=shape,
            script=script,
            tmpdir=settings.of_cluster(name).tmpdir,
            recovers=recovers,
            max_renewals=settings.max_renewals,
            links=lower_links(request, None if image else site.bubblewrap_problem, diagnostics),
            host_mounts=lower_host_mounts(request, site, diagnostics, has_image=image is not None),
            container=image,
            is_on_login_node=site.is_here,
        )

    def batch_script(self, plan: Plan) -> str:
        return AllocationLayout.model_validate(plan.infrastructure).script

    def why_no_peers(self, request: Request, placement: Placement) -> str:
        return "its allocations start at different times, on nodes that are not known before"

    def why_not_resizable(self, plan: Plan) -> str:
        return "an allocation cannot grow"

    def why_not_stoppable(self, plan: Plan) -> None:
        return None

    def why_no_autostop(self, plan: Plan) -> None:
        return None

    def idle_scripts(self, plan: Plan) -> IdleScripts | None:
        """Return no script, since the allocation ends once its head has halted."""
        if plan.autostop is None:
            return None
        is_on_login_node = AllocationLayout.model_validate(plan.infrastructure).is_on_login_node
        return IdleScripts(wakes_at_boot=False, needs_controller=plan.autostop.down and not is_on_login_node)

    def what_halting_leaves(self, plan: Plan) -> str:
        return "its allocation is given back, and its files stay on the shared filesystem"

    def check_volume(self, volume: VolumeSpec, diagnostics: Diagnostics) -> None:
        check_host_path(volume, diagnostics, is_required=volume.use_existing, allows_home=True)
        if volume.infra.region is None:
            report_missing(volume, "a cluster", "write `infra: slurm/CLUSTER`", diagnostics, at="infra")

    def lower_volume(self, request: VolumeRequest[SlurmFacts], diagnostics: Diagnostics) -> LoweredVolume:
        spec = request.spec
        site = _site(request.facts, spec.infra.region or "", spec.span("infra")).site
        directory = DirectoryLayout(site=_kept_site(site, request.previous), host_path=host_path_of(spec))
        location = Location(cloud="slurm", region=site.name)
        return LoweredVolume(location, Cost(hourly=0), is_borrowed_directory(spec, diagnostics), directory)


def _site(facts: SlurmFacts, name: str, asked_at: Span) -> SiteFacts:
    if isinstance(site := facts.sites[name], SkyiacError):
        raise InvalidInputError.at(asked_at, site.code, site.message, site.hint)
    return site


def _kept_site(site: Site, previous: StackPlan | None) -> Site:
    """Return where the files are, which a new `workdir` or another user's login must not lose sight of."""
    before = previous.infrastructure.get("site") if previous else None
    return Site.model_validate({**before, "python": site.python}) if before and before["name"] == site.name else site


def _partitions(request: Request, site: SiteFacts) -> list[Partition]:
    """Return those to try: the ones that the task or the config names, or else all, the least interrupted first."""
    needs, settings = request.resources, request.config.section(SlurmConfig)
    for_cpus = settings.of_cluster(site.site.name).cpu_partition or settings.cpu_partition
    configured = _mapped(request, site.site.name) if needs.accelerators else [for_cpus] * bool(for_cpus)
    by_name = {partition.name: partition for partition in site.partitions}
    named = [needs.zone] if needs.zone else list(filter(None, configured))
    for name in named:
        if name not in by_name:
            hint = did_you_mean(name, by_name) or f"it has {listed(list(by_name), 'and')}"
            message = f"slurm/{site.site.name} has no partition `{name}`"
            raise InvalidInputError.at(needs.span("zone"), "does-not-fit", message, hint)
    preferred = sorted(site.partitions, key=lambda each: (not each.is_default, each.is_preemptible))
    return [by_name[name] for name in named] or preferred


def _mapped(request: Request, cluster: str) -> Sequence[str]:
    settings, wanted = request.config.section(SlurmConfig), request.resources.accelerators
    entries = [*settings.gpu_partition_map.items(), *settings.of_cluster(cluster).gpu_partition_map.items()]
    return {name.lower(): partitions for name, partitions in entries}.get(wanted.name.lower(), ()) if wanted else ()


def _shape(request: Request, cluster: str, partition: Partition) -> Shape:
    where, is_mapped = f"slurm/{cluster}/{partition.name}", partition.name in _mapped(request, cluster)
    shape = shape_in(request, partition, where, is_mapped=is_mapped)
    check_limits(request, partition, where, options_for(request.config.section(SlurmConfig), cluster, partition.name))
    return shape


def _offer(request: Request, cluster: str, partition: Partition) -> Offer:
    shape, count = _shape(request, cluster, partition), request.task.num_nodes
    prices = [level.pricing for level in request.config.section(SlurmConfig).levels(cluster, partition.name)]
    per_gpu = {name.lower(): price for each in prices for name, price in each.accelerators.items()}
    rates = {key: price for each in prices for key, price in each if price is not None}
    if shape.accelerator:
        hourly = shape.gpus * per_gpu.get(shape.accelerator.lower(), 0)
    else:
        hourly = shape.cpus * rates.get("cpu", 0) + shape.memory_mb / 1024 * rates.get("memory", 0)
    accelerators = asked_accelerators(request.resources)
    place = Placement(cloud="slurm", region=cluster, zone=partition.name, accelerators=accelerators, num_nodes=count)
    return Offer(placement=place, cost=Cost(hourly=round(hourly * count, 6), while_stopped=0))


def _own_options(
    settings: SlurmConfig, cluster: str, partition: Partition, diagnostics: Diagnostics
) -> Iterator[tuple[str, str | None]]:
    if minutes := partition.max_minutes or partition.default_minutes:
        yield "time", as_time(minutes)
    for name, option in options_for(settings, cluster, partition.name).items():
        if why := why_reserved(name):
            diagnostics.warning(option.span, "ignored-key", f"the sbatch option `{name}` has no effect: {why}")
        else:
            yield name, option.value


TARGET = Slurm()
