"""`cp` and `ssh`, which reach a cluster's nodes outside its queue."""

import os
import re
import shlex
import sys
import threading
from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated

import typer

from skyiac.cli.names import ClusterName
from skyiac.cli.output import note, say, warn
from skyiac.cli.replicas import ReplicaOption, cluster_of, note_if_front
from skyiac.cli.selectors import nothing_matches, selection_of, with_filters
from skyiac.client.selection import Selection
from skyiac.compiler.environments import qualify
from skyiac.errors import SkyiacError
from skyiac.text import printable

if TYPE_CHECKING:
    from skyiac.client.cp import Endpoint
    from skyiac.remote.node import Node

_ON_CLUSTER = re.compile(r"([A-Za-z0-9][\w.-]*):(.*)", re.DOTALL)

RankOption = Annotated[int, typer.Option("--rank", min=0, help="The node, counted from the head, which is 0.")]


@with_filters
def cp(
    sources: Annotated[
        list[str], typer.Argument(metavar="SOURCE...", help="Local paths, or one NAME:PATH. Each may be a quoted glob.")
    ],
    dest: Annotated[str, typer.Argument(metavar="DEST", help="The other of the two.")],
    filters: Selection,
    jobs: Annotated[
        list[str] | None, typer.Option("--job", metavar="JOBS", help="The nodes that these jobs ran on: 3,7,12-20.")
    ] = None,
    rank: Annotated[
        int, typer.Option("--rank", min=0, help="The node, counted from the head, which is 0. With jobs, their rank.")
    ] = 0,
    environment: str | None = None,
) -> None:
    """Copy files to or from a cluster. It acts as `cp -r` does, and a PATH there starts from ~/sky_workdir.

    With --job or a filter, it copies from or to each node that one of those jobs ran on.
    """
    from skyiac.client.cp import download, upload

    selection = selection_of(jobs, filters)
    remote_sources, remote_dest = list(filter(None, map(_ON_CLUSTER.fullmatch, sources))), _ON_CLUSTER.fullmatch(dest)
    if bool(remote_sources) == bool(remote_dest):
        hint = "as in `skyiac cp train:model.pt .`; start a local path that has a colon with `./`"
        raise SkyiacError("usage", "exactly one of SOURCE and DEST must be NAME:PATH", hint)
    if remote_dest:
        upload(_endpoints(qualify(remote_dest[1], environment), selection, rank), sources, remote_dest[2])
        return
    if sources[1:]:
        raise SkyiacError("usage", "a copy from a cluster takes one SOURCE", "use a glob, as in `'train:*.json'`")
    name, path = remote_sources[0].groups()
    if renamed := download(_endpoints(qualify(name, environment), selection, rank), path, dest):
        listed = ", ".join(printable(os.path.relpath(each)) for each in renamed[:5])
        more = f" and {len(renamed) - 5} more" * bool(renamed[5:])
        warn(f"different files had the same name, so the later ones were saved as {listed}{more}")


def ssh(
    cluster: ClusterName,
    command: Annotated[
        list[str] | None, typer.Argument(metavar="[-- COMMAND...]", help="One word is a bash script; several, an argv.")
    ] = None,
    replica: ReplicaOption = None,
    rank: RankOption = 0,
    forward: Annotated[
        list[str] | None,
        typer.Option(
            "--forward", "-L", metavar="[LOCAL:[HOST:]]PORT", help="Forward a port of this machine to the node."
        ),
    ] = None,
    no_shell: Annotated[bool, typer.Option("--no-shell", "-N", help="Only forward ports, until Ctrl-C.")] = False,
    terminal: Annotated[bool, typer.Option("--tty", "-t", help="Give COMMAND a terminal.")] = False,
    print_config: Annotated[
        bool, typer.Option("--print-config", help="Print an entry for ~/.ssh/config, for `ssh NAME` and editors.")
    ] = False,
) -> int:
    """Open a shell on a node, or run a command there. It sees what jobs see, and is outside the queue."""
    from skyiac.client import zipapp
    from skyiac.client.forward import Forward, Route
    from skyiac.deploy.clusters.connection import open_view

    routes = [Route.parse(text) for text in forward or ()]
    if no_shell and (command or not routes):
        raise SkyiacError("usage", "-N needs a port to forward, and takes no command", "as in `-N -L 8888`")
    name = cluster_of(store := open_view(), cluster, replica)
    if not (command or no_shell or print_config):
        note_if_front(store, name)
    node = _endpoints(name, Selection(), rank)[0].node
    if print_config:
        print(_config_entry(node, f"{name}-{rank}" if rank else name), end="")
        return 0
    with ExitStack() as stack:
        for route in routes:
            port = stack.enter_context(Forward(node, route, warn)).local_port
            say(f"forwarding 127.0.0.1:{port} to {route.host}:{route.port} on {name}")
        if no_shell:
            threading.Event().wait()
        words = command or []
        script = words[0] if len(words) == 1 else shlex.join(words or ["exec", "bash"])
        argv = zipapp.command(node, "shell", node.agent_dir, os.environ.get("TERM", "dumb"), _exports(name) + script)
        return node.connect().attach(argv, terminal=terminal or (not command and sys.stdin.isatty()))


def _exports(name: str) -> str:
    """Returns a script prefix that exports the task's `envs`. Only jobs get its secrets."""
    from skyiac.deploy.clusters.connection import open_view
    from skyiac.state.backend import Kind, StackId

    state = open_view().last_seen(StackId(Kind.CLUSTER, name))
    envs = state.summary.envs if state.record else {}
    return f"export {shlex.join(f'{key}={value}' for key, value in envs.items())}; " if envs else ""


def _endpoints(name: str, selection: Selection, rank: int) -> "list[Endpoint]":
    from skyiac.client.client import Client
    from skyiac.client.cp import endpoints
    from skyiac.deploy.clusters.connection import find

    cluster, jobs, numbers = find(name), None, list[int]()
    if selection:
        with Client(cluster.nodes[0], name) as client:
            if not (jobs := client.select(selection)):
                raise nothing_matches(name)
            numbers += client.info().node_numbers
    found = endpoints(cluster.nodes, cluster.mounts, jobs, rank, numbers)
    if unstarted := sum(not job.attempts for job in jobs or ()):
        note(f"{unstarted} of these jobs {'has' if unstarted == 1 else 'have'} not started")
    return found


def _config_entry(node: "Node", alias: str) -> str:
    if (entry := node.connect().ssh_config(alias)) is None:
        raise SkyiacError("no-ssh-server", f"{alias} runs no SSH server", "`skyiac ssh` works without one")
    say(f"add this to ~/.ssh/config; the workdir is {node.home}/sky_workdir")
    return entry
