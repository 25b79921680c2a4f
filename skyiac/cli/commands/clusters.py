"""`status`, `down`, `drift` and `unlock`."""

import sys
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from skyiac.cli.commands.deploy import AllowLossOption
from skyiac.cli.output import ExitCode, Format, FormatOption, YesOption, note, print_json, print_table, say, warn
from skyiac.cli.previews import change_lines, money
from skyiac.errors import SkyiacError

if TYPE_CHECKING:
    from skyiac.deploy.status import ClusterStatus

Globs = Annotated[list[str] | None, typer.Argument(metavar="[GLOB]...", help="Names or globs.", show_default=False)]


def status(
    patterns: Globs = None,
    refresh: Annotated[bool, typer.Option("--refresh", "-r", help="Ask the backend and the targets too.")] = False,
    ip: Annotated[bool, typer.Option("--ip", help="Print only the head's address.")] = False,
    endpoints: Annotated[bool, typer.Option("--endpoints", help="Print only the address of each port.")] = False,
    endpoint: Annotated[int | None, typer.Option(metavar="PORT", help="Print only this port's address.")] = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """List clusters."""
    from skyiac.deploy.backend import Kind
    from skyiac.deploy.clusters import open_store
    from skyiac.deploy.selection import select
    from skyiac.deploy.status import cluster_statuses, clusters_elsewhere

    store = open_store()
    selection = select(store, Kind.CLUSTER, patterns or (), recent_will_do=not refresh)
    asks_for_address = ip or endpoints or endpoint is not None
    clusters = cluster_statuses(store, selection.states, refresh=refresh, fresh_addresses=asks_for_address)
    for pattern in selection.unmatched:
        warn(f"no cluster matches `{pattern}`")
    if output is Format.JSON:
        print_json([asdict(cluster) for cluster in clusters])
    elif asks_for_address:
        return _print_addresses(clusters, ip, endpoint)
    else:
        _print_clusters(clusters)
        print(f"\nBackend: {store.backend}")
    for backend, names in clusters_elsewhere(store).items():
        note(f"another backend that was used here still holds clusters: {backend} has {', '.join(names)}")
    return None


def down(
    patterns: Annotated[list[str], typer.Argument(metavar="GLOB...", help="Names, or globs over your own clusters.")],
    yes: YesOption = False,
    allow_loss: AllowLossOption = None,
) -> None:
    """End clusters: their jobs, and whatever is on their nodes. Volumes stay."""
    from skyiac.cli.applying import show_and_delete
    from skyiac.deploy.backend import Kind

    show_and_delete(Kind.CLUSTER, patterns, yes=yes, allow_loss=allow_loss or ())


def drift(patterns: Globs = None, output: FormatOption = Format.TEXT) -> int:
    """Compare clusters and volumes with the world. Exits with 3 if they differ; `up` repairs that."""
    from skyiac.cli.progress import Display
    from skyiac.deploy.backend import Kind
    from skyiac.deploy.clusters import open_store
    from skyiac.deploy.drift import find_drift
    from skyiac.deploy.selection import is_glob, select

    store = open_store()
    with Display().working("Comparing"):
        volumes, clusters = (select(store, kind, patterns or ()) for kind in (Kind.VOLUME, Kind.CLUSTER))
        for pattern in sorted(set(volumes.unmatched) & set(clusters.unmatched)):
            if not is_glob(pattern):
                raise SkyiacError("unknown-cluster", f"there is no cluster or volume {pattern}")
            warn(f"no cluster or volume matches `{pattern}`")
        states = [*volumes.states, *clusters.states]
        changes = find_drift(store, states)
    if output is Format.JSON:
        print_json({"changes": [change.to_json() for change in changes]})
    else:
        drifted = dict.fromkeys(change.stack for change in changes)
        for stack in drifted:
            print(
                stack,
                *change_lines([each for each in changes if each.stack == stack], sys.stdout),
                sep="\n",
                end="\n\n",
            )
        print(f"{len(drifted)} of {len(states)} stacks drifted; `up` repairs them." if changes else "No drift.")
    return ExitCode.DIFFERENCES if changes else ExitCode.OK


def unlock(name: Annotated[str, typer.Argument(metavar="NAME", help="A cluster or volume.")]) -> None:
    """Release the lock of a run that ended on another machine. One that died on this machine needs no help."""
    from skyiac.deploy import locks
    from skyiac.deploy.clusters import open_store

    if not (stacks := locks.unlock(open_store(), name)):
        raise SkyiacError("unknown-cluster", f"there is no cluster or volume {name}")
    say(f"Unlocked {' and '.join(map(str, stacks))}.")


def _print_clusters(clusters: Sequence["ClusterStatus"]) -> None:
    if not clusters:
        print("No clusters.")
        return
    header = ["NAME", "INFRA", "NODES", "STATUS", "JOBS", "COST", "OWNER", "DETAILS"]
    rows = (
        [
            each.name,
            each.infra,
            each.num_nodes,
            each.status,
            each.unfinished_jobs,
            money(each.hourly_cost),
            each.project or each.made_by,
            each.details or "",
        ]
        for each in clusters
    )
    print_table(header, rows)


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
        raise SkyiacError(
            "unknown-port", f"cluster {cluster.name} does not open port {port}", "add it to `resources.ports`"
        )
