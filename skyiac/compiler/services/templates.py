"""Lowers a replica at each placement that it may take, since the controller has no file to compile."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from skyiac.compiler.diagnostics import InvalidInputError
from skyiac.compiler.fallbacks import is_covered
from skyiac.compiler.lowering import Compiled, compile_cluster
from skyiac.compiler.model.document import Loaded
from skyiac.compiler.placement import World
from skyiac.compiler.plan import Notifications, Offer, Placement, Plan, ReplicaPlan, ScalingPlan
from skyiac.compiler.replicas import PORT_VARIABLE
from skyiac.compiler.roles import Replica, physical_name
from skyiac.compiler.service_jobs import gateway_job, replica_jobs
from skyiac.compiler.services.replica_task import is_mentioned
from skyiac.compiler.services.settings import accelerator_of
from skyiac.compiler.targets import target_named
from skyiac.targets import spec_for

_PLACEMENTS = 6
"""The preferred one and its fallbacks."""
_FEWEST_SPOT_ZONES, _MOST_SPOT_ZONES = 3, 8


@dataclass(frozen=True)
class Template:
    plan: Plan
    compiled: Compiled[Plan]
    """The replica as a plain cluster, with its diagnostics, storage and alternatives."""


@dataclass(frozen=True)
class Templates:
    """Compiles one service's templates."""

    service: str
    loaded: Loaded
    """A file whose one task is the replica's."""
    world: World
    role: Replica
    scaling: ScalingPlan

    def at(self, kept: Placement | None, previous: Plan | None = None) -> Template:
        """Return the template at `kept` if that fits, and else at the best placement."""
        own_name = physical_name(self.role.owner)
        world = replace(self.world, previous=previous, kept=kept, role=self.role, physical_name=own_name)
        compiled = compile_cluster(self.loaded, self.service, world)
        return Template(self._as_replica(compiled.plan), compiled)

    def chosen(self, preferred: Template) -> list[Template]:
        """Return the preferred template and its fallbacks, and then the on-demand ones that a spot service needs."""
        sharing = self._sharing_storage(preferred)
        found = [preferred, *sharing._fallbacks(preferred, preferred)]
        lists_on_demand = not all(each.use_spot for each in self.loaded.tasks[0].candidates)
        if preferred.plan.placement.use_spot and (self.scaling.has_on_demand or lists_on_demand):
            on_demand = sharing._on_demand()
            try:
                first = on_demand.at(None)
            except InvalidInputError:
                if lists_on_demand:  # As for a cluster, a candidate that does not fit is passed over.
                    return found
                raise
            if not _has_same_data(first, preferred):  # Another cloud is cheaper, but has other buckets.
                first = on_demand.at(preferred.plan.placement.model_copy(update={"use_spot": False}))
            found += [first, *on_demand._fallbacks(first, preferred)]
        return found

    def again(self, before: Sequence[Plan], preferred: Template) -> Iterator[Template]:
        """Yield the templates of an unchanged file.

        One whose place has no room today, or does not answer, stays as it was.
        """
        sharing = self._sharing_storage(preferred)
        for old in (each for each in before if not self.loaded.config.forbids(each.placement.cloud)):
            maker = sharing._on_demand() if before[0].placement.use_spot and not old.placement.use_spot else sharing
            try:
                new = preferred if old.placement == preferred.plan.placement else maker.at(old.placement, old)
            except InvalidInputError as error:
                if error.code.startswith("policy"):
                    continue
                new = preferred
            stays = new.plan.placement == old.placement
            yield new if stays else Template(old, Compiled(old, {}, ()))

    def _fallbacks(self, first: Template, preferred: Template) -> Iterator[Template]:
        placed = [first.plan.placement]
        for offer in first.compiled.alternatives():
            if self._is_wanted(offer, first.plan, placed):
                try:
                    template = self.at(offer.placement)
                except InvalidInputError:
                    continue
                if template.plan.placement == offer.placement and _has_same_data(template, preferred):
                    placed.append(offer.placement)
                    yield template

    def _is_wanted(self, offer: Offer, first: Plan, placed: Sequence[Placement]) -> bool:
        """Return whether an offer adds to those `placed`. One that costs more than `first` needs a reason."""
        place, target = offer.placement, target_named(offer.placement.cloud)
        taken = {host for each in placed for host in target_named(each.cloud).hosts_of(each)}
        if (first.placement.use_spot and not place.use_spot) or taken.intersection(target.hosts_of(place)):
            return False
        most = max(_PLACEMENTS, 2 * self.scaling.most) if target.hosts_of(place) else _PLACEMENTS  # An update doubles.
        if len(placed) < most and is_covered(offer, first.cost.comparable or 0, self.loaded):
            return True
        if offer.cost.comparable is None:
            return False
        if isinstance(self.scaling.target_qps, dict) and accelerator_of(place) not in map(accelerator_of, placed):
            return True
        zones = {each.infra for each in placed}
        wanted = min(max(self.scaling.most, _FEWEST_SPOT_ZONES), _MOST_SPOT_ZONES)
        return self.scaling.spreads_spot and place.use_spot and place.infra not in zones and len(zones) < wanted

    def _on_demand(self) -> "Templates":
        (task,) = self.loaded.tasks
        listed = tuple(each for each in task.candidates if not each.use_spot)
        task = task.but(candidates=listed or tuple(each.but(use_spot=False) for each in task.candidates))
        return replace(self, loaded=replace(self.loaded, tasks=(task,)))

    def _sharing_storage(self, preferred: Template) -> "Templates":
        """Return a copy that takes the disks and buckets which `preferred` makes to exist already."""
        made = {each.plan.name: each.plan for each in preferred.compiled.storage if not each.only_if_it_exists}
        return replace(self, world=replace(self.world, volumes={**self.world.volumes, **made}))

    def _as_replica(self, plan: Plan) -> Plan:
        (server,), (task,) = plan.jobs, self.loaded.tasks
        is_here = spec_for(plan.placement.cloud).is_this_machine
        port = self.role.server_port if is_here else plan.ports[0]
        jobs = replica_jobs(server, None if is_here else gateway_job(port, self.role.server_port))
        replica = ReplicaPlan(
            service=self.service,
            owner=self.role.owner,
            port=port,
            has_gateway=not is_here,
            takes_free_port=is_here and is_mentioned(PORT_VARIABLE, task),
        )
        silent = (Notifications(),) * (len(jobs) - 1) if plan.notifications else ()
        changes = {"ports": (port,), "jobs": jobs, "notifications": (*silent, *plan.notifications), "replica": replica}
        return plan.model_copy(update=changes | {"runners_up": ()})


def _has_same_data(one: Template, other: Template) -> bool:
    """Return whether two replicas mount the same storage. A bucket that names no store is in each target's own."""
    urls = [[bucket.url for bucket in each.plan.sources.buckets] for each in (one, other) if each.plan.sources]
    places = [each.plan.placement for each in other.compiled.storage]
    return urls[:1] == urls[1:] and all(each.plan.placement in places for each in one.compiled.storage)
