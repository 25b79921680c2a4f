"""`status`."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from skyiac.cli.clusters import print_clusters
from skyiac.cli.names import ClusterGlobs
from skyiac.cli.output import ExitCode, Format, FormatOption, note, print_json, print_table, warn
from skyiac.errors import SkyiacError
from skyiac.text import printable

if TYPE_CHECKING:
    from skyiac.controller.status import ClusterStatus
    from skyiac.state.store import Store


def status(
    patterns: ClusterGlobs = None,
    refresh: Annotated[bool, typer.Option("--refresh", "-r", help="Ask the backend and the targets too.")] = False,
    workspace: Annotated[str | None, typer.Option(metavar="NAME", help="List only this workspace's clusters.")] = None,
    ip: Annotated[bool, typer.Option("--ip", help="Print only the head's address.")] = False,
    endpoints: Annotated[bool, typer.Option("--endpoints", help="Print only the address of each port.")] = False,
    endpoint: Annotated[int | None, typer.Option(metavar="PORT", help="Print only this port's address.")] = None,
    orphans: Annotated[bool, typer.Option("--orphans", help="List what skyiac made and no stack owns.")] = False,
    output: FormatOption = Format.TEXT,
) -> int:
    """List clusters."""
    from skyiac.cli.controller import print_controller
    from skyiac.controller.status import cluster_statuses, clusters_elsewhere, workspace_of
    from skyiac.deploy.clusters.connection import open_store
    from skyiac.state.backend import Kind
    from skyiac.state.selection import select

    store, wants_address = open_store(), ip or endpoints or endpoint is not None
    if orphans:
        if patterns or workspace or wants_address:
            raise SkyiacError("usage", "--orphans lists what is no cluster, so it takes no name, workspace or port")
        return _print_orphans(store, output)

    selection = select(store, Kind.CLUSTER, patterns or (), recent_will_do=not refresh, past_damage=True)
    states = [state for state in selection.states if workspace in (None, workspace_of(state))]
    clusters = cluster_statuses(store, states, refresh=refresh, fresh_addresses=wants_address)
    for pattern in selection.unmatched:
        warn(f"no cluster matches `{printable(pattern)}`")
    for damage in selection.damaged:
        warn(printable(f"{damage.message}, so it is not listed; {damage.hint}"))
    if workspace and selection.states and not states:
        in_use = ", ".join(sorted({workspace_of(state) for state in selection.states}))
        warn(printable(f"no cluster is in workspace `{workspace}`; there are some in {in_use}"))
    if output is Format.JSON:
        print_json([asdict(cluster) for cluster in clusters])
    elif wants_address:
        _print_addresses(clusters, ip, endpoint)
        return ExitCode.OK
    else:
        print_clusters(clusters)
        print(f"Backend: {store.backend}")
    latest = [store.last_seen(state.id) for state in states] if refresh else states
    print_controller(store, latest, is_text=output is Format.TEXT, refresh=refresh)
    for backend, names in clusters_elsewhere(store).items():
        note(f"another backend that was used here still holds clusters: {backend} has {', '.join(names)}")
    return ExitCode.FAILED if selection.damaged else ExitCode.OK


def _print_addresses(clusters: Sequence["ClusterStatus"], ip: bool, port: int | None) -> None:
    if len(clusters) != 1:
        raise SkyiacError("not-one-cluster", f"an address is of one cluster, and {len(clusters)} match", "name one")
    (cluster,) = clusters
    if cluster.head_ip is None:
        raise SkyiacError("cluster-not-ready", f"cluster {cluster.name} has no address yet")
    if ip:
        print(cluster.head_ip)
    elif port is None:
        for number, address in cluster.endpoints.items():
            print(f"{number}: {address}")
    elif str(port) in cluster.endpoints:
        print(cluster.endpoints[str(port)])
    else:
        hint = "add it to `resources.ports`; if it is there, its load balancer or Ingress is not ready yet"
        raise SkyiacError("unknown-port", f"cluster {cluster.name} has no address for port {port}", hint)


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
            "colleague's on another backend, a Pulumi program's, or a volume that was forgotten on purpose"
        )
    elif search.searched:
        print(f"No orphans on {', '.join(search.searched)}.")
    for cloud, error in search.failures.items():
        warn(f"{cloud} could not be searched, and may hold orphans: {error}")
    return ExitCode.FAILED if search.failures else ExitCode.OK
