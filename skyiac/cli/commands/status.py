"""`status`."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from skyiac.cli.clusters import print_clusters, warn_of_unread_programs
from skyiac.cli.environments import with_short_name
from skyiac.cli.names import ClusterGlobs
from skyiac.cli.output import ExitCode, Format, FormatOption, note, print_json, print_table, warn
from skyiac.errors import SkyiacError
from skyiac.text import printable

if TYPE_CHECKING:
    from skyiac.controller.status import ClusterStatus
    from skyiac.state.state import StackState
    from skyiac.state.store import Store


class Command(TyperCommand):
    """Reads `--endpoint` with no port, as `sky serve status` has it, as `--endpoints`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        pairs = zip(args, [*args[1:], ""], strict=False)
        return super().parse_args(
            ctx, ["--endpoints" if word == "--endpoint" and not after.isdigit() else word for word, after in pairs]
        )


def status(
    patterns: ClusterGlobs = None,
    refresh: Annotated[bool, typer.Option("--refresh", "-r", help="Ask the backend and the targets too.")] = False,
    workspace: Annotated[str | None, typer.Option(metavar="NAME", help="List only this workspace's clusters.")] = None,
    ip: Annotated[bool, typer.Option("--ip", help="Print only the head's address.")] = False,
    endpoints: Annotated[
        bool, typer.Option("--endpoints", help="Print only the address of each port, or a service's URL.")
    ] = False,
    endpoint: Annotated[int | None, typer.Option(metavar="PORT", help="Print only this port's address.")] = None,
    token: Annotated[bool, typer.Option("--token", help="Print only a service's bearer token.")] = False,
    orphans: Annotated[bool, typer.Option("--orphans", help="List what skyiac made and no stack owns.")] = False,
    output: FormatOption = Format.TEXT,
    environment: str | None = None,
) -> int:
    """List clusters, services and job groups."""
    from skyiac.cli.controller import print_controller
    from skyiac.controller.parent_status import with_parents
    from skyiac.controller.status import cluster_statuses, clusters_elsewhere, workspace_of
    from skyiac.deploy.clusters.connection import open_store
    from skyiac.state.backend import Kind
    from skyiac.state.programs.view import WithPrograms
    from skyiac.state.selection import select

    store, wants_address = open_store(), ip or endpoints or endpoint is not None
    if token:
        return _print_token(store, patterns or (), output, wants_more=wants_address or orphans)
    if orphans:
        if patterns or workspace or wants_address:
            raise SkyiacError("usage", "--orphans lists what is no cluster, so it takes no name, workspace or port")
        return _print_orphans(store, output)

    patterns, is_address_only = patterns or [], wants_address and output is Format.TEXT
    view = WithPrograms(store, warn_of_unread_programs)
    selection = select(view, Kind.CLUSTER, patterns, recent_will_do=not refresh, past_damage=True, with_children=True)
    states = [state for state in selection.states if workspace in (None, workspace_of(state))]
    states = [state for state in states if environment in (None, state.environment)]
    if is_address_only:
        fronts = {state.id.name for state in states if state.is_front}
        states = [state for state in states if state.parent not in fronts]
    clusters = cluster_statuses(store, states, refresh=refresh, fresh_addresses=wants_address)
    if not is_address_only:
        clusters = with_parents(store, states, clusters, patterns, refresh=refresh)
    for pattern in selection.unmatched:
        warn(f"no cluster matches `{printable(pattern)}`")
    for damage in selection.damaged:
        warn(printable(f"{damage.message}, so it is not listed; {damage.hint}"))
    if workspace and selection.states and not states:
        in_use = ", ".join(sorted({workspace_of(state) for state in selection.states}))
        warn(printable(f"no cluster is in workspace `{workspace}`; there are some in {in_use}"))
    if output is Format.JSON:
        print_json([with_short_name(asdict(cluster), environment) for cluster in clusters])
    elif wants_address:
        _print_addresses(states, clusters, ip, endpoint)
        return ExitCode.OK
    else:
        print_clusters(clusters)
        print(f"Backend: {store.backend}")
    latest = [store.last_seen(state.id) if refresh else state for state in states if not state.program]
    print_controller(store, latest, is_text=output is Format.TEXT, refresh=refresh)
    for backend, names in clusters_elsewhere(store).items():
        note(f"another backend that was used here still holds clusters: {backend} has {', '.join(names)}")
    return ExitCode.FAILED if selection.damaged else ExitCode.OK


def _print_token(store: "Store", names: Sequence[str], output: Format, *, wants_more: bool) -> int:
    from skyiac.deploy.services.token import read_token
    from skyiac.state.selection import is_glob

    if len(names) != 1 or is_glob(names[0]) or wants_more:
        hint = "as in `skyiac status chat --token`"
        raise SkyiacError("usage", "--token takes the name of one service, and prints nothing else", hint)
    token = read_token(store, names[0])
    if output is Format.JSON:
        print_json({"token": token})
    else:
        print(token)
    return ExitCode.OK


def _print_addresses(
    states: Sequence["StackState"], clusters: Sequence["ClusterStatus"], ip: bool, port: int | None
) -> None:
    if len(clusters) != 1:
        hint = f"name one, such as {clusters[0].name}" if clusters else "name one"
        raise SkyiacError("not-one-cluster", f"an address is of one cluster, and {len(clusters)} match", hint)
    (cluster,) = clusters
    if cluster.head_ip is None:
        raise SkyiacError("cluster-not-ready", f"cluster {cluster.name} has no address yet")
    if ip:
        print(cluster.head_ip)
    elif states[0].is_front and (port is None or str(port) not in cluster.endpoints):
        print(_service_endpoint(states[0], cluster, port))
    elif port is None:
        for number, address in cluster.endpoints.items():
            print(f"{number}: {address}")
    elif str(port) in cluster.endpoints:
        print(cluster.endpoints[str(port)])
    else:
        hint = "add it to `resources.ports`; if it is there, its load balancer or Ingress is not ready yet"
        raise SkyiacError("unknown-port", f"cluster {cluster.name} has no address for port {port}", hint)


def _service_endpoint(front: "StackState", cluster: "ClusterStatus", port: int | None) -> str:
    from skyiac.deploy.services.observe import endpoint_of

    if (url := endpoint_of(front, cluster.endpoints)) is None:
        hint = "its load balancer or Ingress is not ready yet"
        raise SkyiacError("cluster-not-ready", f"service {cluster.name} has no endpoint yet", hint)
    if port is not None:
        raise SkyiacError("unknown-port", f"service {cluster.name} is at {url}, not port {port}", "leave out the port")
    return url


def _print_orphans(store: "Store", output: Format) -> int:
    from skyiac.deploy.costs.unowned import find_unowned

    search = find_unowned(store)
    if output is Format.JSON:
        failures = [
            {"cloud": cloud, "code": each.code, "message": each.message} for cloud, each in search.failures.items()
        ]
        print_json({"orphans": list(map(asdict, search.unowned)), "searched": search.searched, "failures": failures})
    elif search.unowned:
        rows = ([each.infra, each.type, each.name, each.removal] for each in search.unowned)
        print_table(["INFRA", "TYPE", "NAME", "TO DELETE IT"], rows)
        note(
            "no stack that this machine knows owns these. Before you delete one, make sure that it is not a "
            "colleague's or a Pulumi program's on another backend, or a volume that was forgotten on purpose"
        )
    elif search.searched:
        print(f"No orphans on {', '.join(search.searched)}.")
    for cloud, error in search.failures.items():
        warn(f"{cloud} could not be searched, and may hold orphans: {error}")
    return ExitCode.FAILED if search.failures else ExitCode.OK
