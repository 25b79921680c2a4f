"""Places the members of a job group in one region, or whatever a target has in its place."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations

from skyiac.compiler.diagnostics import Diagnostic, Diagnostics, InvalidInputError, Related, listed
from skyiac.compiler.lowering import Compiled
from skyiac.compiler.model.document import Loaded
from skyiac.compiler.model.resources import Resources
from skyiac.compiler.plan import Location, Offer, Plan
from skyiac.compiler.targets import target_named
from skyiac.targets import spec_for

CompileMember = Callable[[Loaded], Compiled[Plan]]
Offers = Mapping[str, Offer]
"""An offer for each member, by its task's name."""

_SEPARATE = "write `inter_connection: false` if the tasks need not reach each other"
_MOST_PLACES_SHOWN = 4


def region_of(place: Location) -> Location:
    return Location(cloud=place.cloud, region=place.region)


def place_together(
    members: Sequence[Loaded], compile_member: CompileMember, kept: Location | None
) -> list[Compiled[Plan]]:
    """Compile the members in the region of `kept` if they all fit there, and else in the best that they share.

    Each is compiled as if it had named that region, so its runners-up and fallbacks lie there too.
    """
    if kept:
        with suppress(InvalidInputError):  # The search reports it, unless another region will do.
            return _compile_in(region_of(kept), members, compile_member)
    return _compile_in(next(iter(shared_regions(members, compile_member))), members, compile_member)


def shared_regions(members: Sequence[Loaded], compile_member: CompileMember) -> dict[Location, Offers]:
    """Return the regions that can hold every member, best first. There is at least one.

    The members that are most tied to a place go first, so that one which names none follows them. A cloud on which
    they could not reach each other counts only if there is no other.
    """
    shared: dict[Location, dict[str, Offer]] = {}
    for member in sorted(members, key=_freedom):
        assert member.group
        anywhere = replace(member, group=replace(member.group, inter_connection=None))
        compiled = compile_member(_narrowed(anywhere, _bounds(shared)) if shared else anywhere)
        own: dict[Location, Offer] = {}
        for offer in (Offer(placement=compiled.plan.placement, cost=compiled.plan.cost), *compiled.alternatives()):
            own.setdefault(region_of(offer.placement), offer)
        if shared and not shared.keys() & own.keys():
            raise _apart(member, shared)
        task = member.tasks[0].name or ""
        shared = {place: {**shared.get(place, {}), task: own[place]} for place in shared or own if place in own}
    is_ordered = any(member.tasks[0].ordered for member in members)
    places = list(shared) if is_ordered else sorted(shared, key=lambda place: _price(shared[place].values()))
    connected = [place for place in places if target_named(place.cloud).connects_clusters]
    return {place: shared[place] for place in connected or places}


def _price(offers: Collection[Offer]) -> tuple[int, float]:
    known = [offer.cost.comparable for offer in offers if offer.cost.comparable is not None]
    return len(offers) - len(known), round(sum(known), 6)


def _freedom(member: Loaded) -> tuple[bool, ...]:
    task = member.tasks[0]
    has_region, has_cloud = (all(getattr(each, key) for each in task.candidates) for key in ("region", "cloud"))
    return not has_region, not task.volumes, not has_cloud, not task.ordered


def _bounds(places: Collection[Location]) -> list[Location]:
    """Return each cloud of `places`, with its region if it has only one of them."""
    by_cloud: dict[str, Location] = {}
    for place in places:
        by_cloud[place.cloud] = Location(cloud=place.cloud) if place.cloud in by_cloud else place
    return list(by_cloud.values())


def _narrowed(member: Loaded, places: Collection[Location]) -> Loaded:
    task = member.tasks[0]
    if not (candidates := tuple(found for each in task.candidates for found in _within(each, places))):
        raise _apart(member, places)
    return replace(member, tasks=(task.but(candidates=candidates),))


def _within(resources: Resources, places: Collection[Location]) -> Iterator[Resources]:
    for place in places:
        region = place.region or resources.region
        if resources.cloud in (None, place.cloud) and resources.region in (None, region):
            yield resources.but(cloud=place.cloud, region=region)


def _compile_in(place: Location, members: Sequence[Loaded], compile_member: CompileMember) -> list[Compiled[Plan]]:
    compiled, problems = [], Diagnostics()
    for member in members:
        try:
            compiled.append(compile_member(_narrowed(member, [place])))
        except InvalidInputError as error:
            problems.add(*error.diagnostics)
    problems.raise_errors()
    found = Diagnostics(compiled[0].diagnostics)
    _check_networks(members, [each.plan for each in compiled], found)
    if spec_for(place.cloud).is_this_machine:
        _check_this_machine(members, [each.plan for each in compiled], found)
    found.raise_errors()
    compiled[0] = replace(compiled[0], diagnostics=tuple(found))
    return [
        replace(_with_way_back(each), group_offers=lambda: shared_regions(members, compile_member).values())
        for each in compiled
    ]


def _with_way_back(member: Compiled[Plan]) -> Compiled[Plan]:
    """Keep the plan among its own fallbacks: the controller makes a member again that has removed itself too soon."""
    return replace(member, fallbacks=lambda: member.fallbacks() or [member.plan])


def _check_networks(members: Sequence[Loaded], plans: Sequence[Plan], diagnostics: Diagnostics) -> None:
    networks = list(map(target_named(plans[0].placement.cloud).network_of, plans))
    for member, network in zip(members, networks, strict=True):
        if network != networks[0]:
            message = f"this task's config gives it another network than `{members[0].tasks[0].name}` has"
            diagnostics.error(member.tasks[0].span("config"), "no-shared-network", message, _SEPARATE)


def _check_this_machine(members: Sequence[Loaded], plans: Sequence[Plan], diagnostics: Diagnostics) -> None:
    cloud, tasks = plans[0].placement.cloud, [member.tasks[0] for member in members]
    if not any(task.volumes or any(each.cloud for each in task.candidates) for task in tasks):
        message = f"the tasks name no `infra`, and run on this machine ({cloud})"
        hint = f"write `infra: {cloud}` under `resources` to say that this is meant"
        diagnostics.note(tasks[0].span("resources"), "runs-locally", message, hint)
    for (first, ours), (second, theirs) in combinations(zip(tasks, plans, strict=True), 2):
        if both := set(ours.ports) & set(theirs.ports):
            message = f"`{first.name}` uses port {min(both)} too, and the tasks share this machine's ports"
            diagnostics.warning(second.span("resources", "ports"), "shared-port", message, "give each its own")


def _apart(member: Loaded, places: Collection[Location]) -> InvalidInputError:
    task, names = member.tasks[0], [place.infra for place in places]
    shown = listed(names[:_MOST_PLACES_SHOWN] + ["elsewhere"] * (len(names) > _MOST_PLACES_SHOWN))
    message = f"`{task.name}` fits nowhere that the group's other tasks do: they can be on {shown}"
    assert member.group
    related = (Related(member.group.span, "the tasks of a job group share one region"),)
    hint = f"give them the same `infra`, or {_SEPARATE}"
    return InvalidInputError([Diagnostic("error", "no-shared-network", message, task.span("resources"), hint, related)])
