"""Places and lowers clusters and volumes on a pool."""

from collections.abc import Sequence
from typing import ClassVar

from skyiac.compiler.container import lower_container
from skyiac.compiler.diagnostics import Diagnostics, InvalidInputError, listed
from skyiac.compiler.model.volume import VolumeSpec
from skyiac.compiler.plan import Cost, IdleScripts, Location, Offer, Placement, Plan
from skyiac.compiler.script_tools import warn_of_missing
from skyiac.compiler.targets import BucketAccess, LoweredVolume, Target, VolumeRequest
from skyiac.compiler.work import asked_accelerators, reserved_memory
from skyiac.targets.common.compile.shared_host import is_borrowed_directory, lower_links
from skyiac.targets.common.compile.volumes import check_host_path, host_path_of, report_missing
from skyiac.targets.ssh.compile.assignments import AssignedHost, previous_hosts, with_current_route, with_owning_user
from skyiac.targets.ssh.compile.choice import (
    Request,
    choose_for_replicas,
    choose_hosts,
    explain_shortage,
    kept_hosts,
    share_of,
)
from skyiac.targets.ssh.compile.facts import HostFacts, PoolFacts
from skyiac.targets.ssh.compile.layout import PoolDirectory, PoolNode, PoolNodes

_FREE = Cost(hourly=0)


class SshPools(Target[PoolFacts]):
    honoured = frozenset({"ports", "image_id"})
    shares_hosts = True
    front_size: ClassVar = {}  # It claims nothing, so it leaves a replica all of its host.
    connects_clusters = True

    def bucket_access(self, request: Request) -> BucketAccess:
        return BucketAccess(identity="the credential files of your account on each host")

    def offers(self, request: Request) -> Sequence[Offer]:
        needs, count, refusals = request.resources, request.task.num_nodes, Diagnostics()
        if needs.disks:
            hint = "mount a `local-dir` volume under `volumes`"
            raise InvalidInputError.at(needs.span("disks"), "does-not-fit", "a pool has no cloud disks", hint)
        if needs.zone and count > 1:
            message = f"the cluster is pinned to the host {needs.zone}, and so can have only one node"
            raise InvalidInputError.at(
                request.task.span("num_nodes"), "does-not-fit", message, "share through a bucket"
            )
        offers = []
        for pool, members in request.facts.pools.items():
            if needs.region not in (None, pool):
                continue
            assignments = previous_hosts(request.previous, pool, members)
            hosts = [
                with_owning_user(host, assignments.get(host.address.endpoint))
                for host in members
                if needs.zone in (None, host.address.endpoint)
            ]
            if not hosts:
                message = f"the cluster is pinned to the host {needs.zone}, which pool {pool} does not list"
                hint = "list it again, or apply its volume's file first if it has a new address"
                refusals.error(needs.span("cloud"), "does-not-fit", message, hint)
            elif chosen := _choices(request, pool, list(assignments), hosts):
                place = Placement(cloud="ssh", region=pool, accelerators=asked_accelerators(needs), num_nodes=count)
                placements = (place.model_copy(update={"details": {"hosts": each}}) for each in chosen)
                offers += [Offer(placement=placement, cost=_FREE) for placement in placements]
            else:
                explain_shortage(request, pool, hosts, refusals)
        if not offers:
            refusals.raise_errors()
        return offers

    def lower(self, request: Request, placement: Placement, diagnostics: Diagnostics) -> PoolNodes:
        needs = request.resources
        pool = {host.address.endpoint: host for host in request.facts.pools[placement.region or ""]}
        hosts = [pool[name] for name in placement.details["hosts"]]
        diagnostics.add(*request.facts.diagnostics)
        for host in pool.values():
            if host.problem:
                diagnostics.warning(host.span, host.problem.code, host.problem.message, host.problem.hint)
        if needs.image_id and needs.image_id.machine:
            message = "a machine image has no effect on a pool, whose hosts stay as they are"
            diagnostics.warning(needs.span("image_id"), "ignored-key", message, "for a container, write `docker:IMAGE`")

        if request.replica:
            message = (
                f"a host has no firewall of skyiac's, so port {request.replica.server_port} is as open as the host is"
            )
            hint = "have the server listen on 127.0.0.1: the front reaches it through a gateway"
            diagnostics.warning(needs.span("ports"), "open-ports", message, hint)

        container, known = lower_container(request), [host for host in hosts if not host.problem]
        tools = frozenset.intersection(*(host.tools for host in known)) if known and not container else None
        warn_of_missing(request.task, tools, f"a host of {placement.region}", diagnostics)
        problem = None if container else _bubblewrap_problem(known)
        each = PoolNode(
            share=share_of(needs),
            cpus=max(needs.cpus.amount, 1) if needs.cpus and not needs.cpus.at_least else None,
            memory_gib=reserved_memory(needs) if needs.memory and not needs.memory.for_cpus(1).at_least else None,
            links=lower_links(request, problem, diagnostics),
            container=container,
        )
        before = previous_hosts(request.previous, placement.region or "", list(pool.values()))
        if list(before) != placement.details["hosts"]:
            message = f"the cluster goes on {listed(placement.details['hosts'], 'and')}"
            diagnostics.note(needs.span("cloud"), "chosen-hosts", message)
        assignments = [before.get(host.address.endpoint, AssignedHost(host.address, host.machine)) for host in hosts]
        return PoolNodes(
            hosts=tuple(assigned.address for assigned in assignments),
            each=each,
            inner_ips=_inner_ips(hosts),
            machines={assigned.address.endpoint: assigned.machine for assigned in assignments if assigned.machine},
        )

    def why_unreachable(self, request: Request, placement: Placement, front: Plan) -> str | None:
        return None if front.placement.infra == placement.infra else "a pool's hosts are reached only from that pool"

    def hosts_of(self, placement: Placement) -> Sequence[str]:
        return list(placement.details["hosts"])

    def why_no_peers(self, request: Request, placement: Placement) -> str | None:
        pool = request.facts.pools[placement.region or ""]
        hosts = [host for host in pool if host.address.endpoint in placement.details["hosts"] and not host.problem]
        return None if lower_container(request) else _bubblewrap_problem(hosts)

    def why_no_autostop(self, plan: Plan) -> None:
        return None

    def idle_scripts(self, plan: Plan) -> IdleScripts | None:
        release = '"$SKYIAC_PYTHON" -I -S "$SKYIAC_AGENT_DIR/agent.pyz" pool-release "$SKYIAC_AGENT_DIR"'
        return IdleScripts(halt=release, wakes_at_boot=False) if plan.autostop else None

    def what_halting_leaves(self, plan: Plan) -> str:
        return "its processes end and its claims are released, and its directories stay on the hosts"

    def check_volume(self, volume: VolumeSpec, diagnostics: Diagnostics) -> None:
        check_host_path(volume, diagnostics, is_required=volume.use_existing, allows_home=True)
        if volume.infra.region is None:
            report_missing(volume, "a pool", "write `infra: ssh/POOL`", diagnostics, at="infra")

    def lower_volume(self, request: VolumeRequest[PoolFacts], diagnostics: Diagnostics) -> LoweredVolume:
        spec, previous = request.spec, request.previous
        pool = spec.infra.region or ""
        stays = previous is not None and previous.placement.infra.startswith(f"ssh/{pool}/")
        before = PoolDirectory.model_validate(previous.infrastructure) if previous and stays else None
        hosts = request.facts.pools[pool]
        if before:  # Its data lies there, whatever has become of the pool.
            assigned = with_current_route(AssignedHost(before.address, before.machine), hosts)
        elif usable := [host for host in hosts if not host.problem]:
            assigned = AssignedHost(usable[0].address, usable[0].machine)
        else:
            raise InvalidInputError(host.problem for host in hosts if host.problem)
        diagnostics.add(*request.facts.diagnostics)
        directory = PoolDirectory(address=assigned.address, host_path=host_path_of(spec), machine=assigned.machine)
        location = Location(cloud="ssh", region=pool, zone=assigned.address.endpoint)
        return LoweredVolume(location, _FREE, is_borrowed_directory(spec, diagnostics), directory)


def _choices(request: Request, pool: str, before: Sequence[str], hosts: Sequence[HostFacts]) -> list[list[str]]:
    if request.replica:
        return list(choose_for_replicas(request, pool, hosts))
    return [chosen] if (chosen := choose_hosts(request, before or kept_hosts(request, pool), hosts)) else []


def _inner_ips(hosts: Sequence[HostFacts]) -> dict[str, str]:
    """Return each jump host's inner address. Workers behind the head may have no route to its outer one."""
    return {host.address.jump.endpoint: host.caller_ip for host in hosts if host.address.jump and host.caller_ip}


def _bubblewrap_problem(hosts: Sequence[HostFacts]) -> str | None:
    lacking = next((host for host in hosts if host.bubblewrap_problem), None)
    return f"on {lacking.address.endpoint}, {lacking.bubblewrap_problem}" if lacking else None


TARGET = SshPools()
