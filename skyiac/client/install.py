"""Installs the agent on a cluster's nodes, and removes it. Each function can be killed at any point and run again."""

import hashlib
import json
import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict
from typing import Any, TypeVar

from skyiac.client import zipapp
from skyiac.client.agent import AgentInfo, Hardware, NodeSettings, Settings
from skyiac.client.client import Client
from skyiac.client.connection import Connections
from skyiac.errors import SkyiacError
from skyiac.remote.node import Node
from skyiac.remote.transport import UnreachableError
from skyiac.runtime import admin, hardware
from skyiac.runtime.admin import REPLY_MARKER
from skyiac.runtime.autostop_state import AutostopState
from skyiac.runtime.daemons import ask
from skyiac.runtime.directory import SETTINGS_FORMAT, AgentDirectory
from skyiac.runtime.heartbeats import record as record_heartbeats
from skyiac.runtime.wire import AgentError
from skyiac.version import VERSION

_JOIN_TIMEOUT = 90
_MAX_PARALLEL = 16

_Result = TypeVar("_Result")


def install(nodes: Sequence[Node], settings: Settings, issuer: Any = None) -> AgentInfo:
    """Install `nodes`, head first, as one cluster with these settings, and return once all have joined.

    Running jobs continue. A worker that is no longer listed is locked out, and its jobs restart elsewhere; `uninstall`
    cleans it up. `issuer` is an authority in place of the one that the head has.
    """
    ranks = range(len(nodes))
    own = [settings.nodes[rank] if rank < len(settings.nodes) else NodeSettings() for rank in ranks]
    facts = _in_parallel(ranks, lambda rank: _inspect(nodes[rank], own[rank]))
    names, ports, files = _credentials(nodes, issuer or facts[0]["authority"])
    members = [_member(names[rank], nodes[rank], own[rank], facts[rank]["hardware"]) for rank in ranks]

    def configure(rank: int, ports: list[int]) -> Any:
        document = _settings_json(settings, nodes[rank], own[rank], rank=rank, members=members, ports=ports)
        if "trusted" in files[rank]:  # The head reads its certificates only as it starts.
            document["stamp"] = hashlib.sha256((document["stamp"] + files[rank]["trusted"]).encode()).hexdigest()
        return _run(nodes[rank], "configure", settings=document, files=files[rank], zipapp=zipapp.build().hex())

    ports = [settings.port] if settings.port else ports
    port = configure(0, ports)["port"]
    _in_parallel(ranks[1:], lambda rank: configure(rank, sorted(ports, key=lambda other: other != port)))
    return _await_members(nodes)


def install_with_new_keys(nodes: Sequence[Node], settings: Settings) -> AgentInfo:
    """As `install`, and then replace the cluster's authority and every certificate. Running jobs continue.

    The head stores each step before any worker takes it. So the first `install` finishes a step that was interrupted.
    """
    info = install(nodes, settings)
    if len(nodes) == 1:
        return info
    from skyiac.client import authority

    def stored() -> Any:
        return _inspect(nodes[0], NodeSettings())["authority"]

    while step := authority.next_step(stored()):  # Those keys may date from before this rotation.
        install(nodes, settings, step)
    install(nodes, settings, authority.with_successor(stored()))
    while step := authority.next_step(stored()):
        info = install(nodes, settings, step)
    return info


def upgrade(nodes: Sequence[Node]) -> None:
    """Replace a cluster's agent with this version's, keeping its settings. Running jobs continue."""
    changes = {"version": VERSION, "digest": zipapp.digest(), "stamp": zipapp.digest()}
    issuer = _inspect(nodes[0], NodeSettings())["authority"] if nodes[1:] else None
    files, code = {}, zipapp.build().hex()
    if issuer:
        from skyiac.client import authority

        files["ray_token"] = authority.ray_token(issuer)
    _in_parallel(
        range(len(nodes)), lambda rank: _run(nodes[rank], "upgrade", changes=changes, files=files, zipapp=code)
    )
    _await_members(nodes)


def uninstall(nodes: Sequence[Node]) -> list[str]:
    """End every job and process of the agent, even if it or its directory is gone, and remove the directory.

    Waiting notifications get a last chance first. Returns what went wrong with them.
    """
    ranks = range(len(nodes))
    problems = _in_parallel(ranks, lambda rank: _run(nodes[rank], "uninstall", timeout=None, home=nodes[rank].home))
    return [problem for each in problems for problem in each]


def before_stop(nodes: Sequence[Node]) -> list[str]:
    """Run the `stop` hooks, give waiting notifications a last chance, and return what went wrong."""
    return _tear_down(nodes, "teardown:prepare", "stop")


def before_down(nodes: Sequence[Node]) -> list[str]:
    """Run the `down` hooks, and return what went wrong."""
    return _tear_down(nodes, "teardown:run_hooks", "down")


def _tear_down(nodes: Sequence[Node], function: str, event: str) -> list[str]:
    def tell_worker(rank: int) -> None:
        with suppress(SkyiacError):  # At worst it takes its shutdown for a preemption.
            call(nodes[rank], function, agent_dir=nodes[rank].agent_dir, event=event)

    problems: list[str] = call(nodes[0], function, agent_dir=nodes[0].agent_dir, event=event)
    _in_parallel(range(1, len(nodes)), tell_worker)
    return problems


def probe(head: Node, *, quick: bool = False, heartbeats: Sequence[str] = ()) -> AgentInfo | None:
    """The agent's status, without starting it. None if no agent is installed, or its disk was lost.

    Reading the queue of an agent that is not running needs a new interpreter. For a node on this machine, `quick`
    raises instead. `heartbeats` are the kinds of `skyiac.runtime.heartbeats` to leave on the head.
    """
    if path := head.connect().local_path(head.agent_dir):
        directory = AgentDirectory(str(path))
        if not directory.has_queue():
            return None
        record_heartbeats(directory, heartbeats)
        try:
            return AgentInfo.from_json(ask(directory, "info"))
        except (TimeoutError, PermissionError, AgentError) as error:
            raise UnreachableError(f"the agent on {head.ip} does not answer: {error}") from error
        except OSError:
            if quick and AutostopState(directory).report is None:
                raise SkyiacError("agent-stopped", f"the agent on {head.ip} is not running") from None
    info = _run(head, "probe", prefer_installed=True, heartbeats=list(heartbeats))
    return AgentInfo.from_json(info) if info else None


def restart_agent(node: Node) -> None:
    """Start the agent of a head or worker, unless it is running."""
    connections = Connections(node)
    try:
        connections.call({"op": "ping"})
    finally:
        connections.close()


def ship(node: Node) -> None:
    """Copy the zipapp to the node, without configuring or starting it."""
    _run(node, "ship", zipapp=zipapp.build().hex())


def detect() -> Hardware:
    """The hardware of this machine."""
    return Hardware.from_json(hardware.detect(os.environ))


def bubblewrap_problem() -> str | None:
    """The reason why bind mounts cannot work on this machine, or None if they can."""
    return admin.bubblewrap_problem()


def call(node: Node, function: str, /, **arguments: object) -> Any:
    """Run `MODULE:FUNCTION` of `skyiac.runtime` on the node, with no timeout.

    The client's own code is sent and run, so the node needs no agent.
    """
    return _run(node, "call", timeout=None, function=function, arguments=arguments)


def call_installed(node: Node, function: str, /, **arguments: object) -> Any:
    """Like `call`, for a quick function that is called often. It runs from the node's own zipapp if that has it."""
    return _run(node, "call", timeout=60, prefer_installed=True, function=function, arguments=arguments)


def _inspect(node: Node, own: NodeSettings) -> Any:
    return _run(node, "inspect", env=dict(own.env), detect=None in (own.cpus, own.memory_gib, own.devices))


def _credentials(nodes: Sequence[Node], kept: Any) -> tuple[list[str], list[int], list[dict[str, str]]]:
    """Each node's name, the head's ports, and each node's keys. A single node needs only the name."""
    if len(nodes) == 1:
        return ["head"], [], [{"authority": "null"} if kept else {}]
    from skyiac.client import authority

    issuer = kept or authority.create()
    names = ["head", *(authority.worker_name(issuer, worker) for worker in nodes[1:])]
    issuer = authority.with_members(issuer, names)
    shared = {"trusted": authority.trusted(issuer), "ray_token": authority.ray_token(issuer)}
    files = [{**shared, "identity": issuer["identities"][name]} for name in names]
    files[0] = {"authority": json.dumps(issuer), **files[0]}
    return names, issuer["ports"], files


def _member(name: str, node: Node, own: NodeSettings, detected: Any) -> dict[str, Any]:
    return {
        "name": name,
        "ip": node.ip,
        "cpus": detected["cpus"] if own.cpus is None else own.cpus,
        "memory_gib": detected["memory_gib"] if own.memory_gib is None else own.memory_gib,
        "devices": detected["devices"] if own.devices is None else [(each.name, str(each.id)) for each in own.devices],
    }


def _settings_json(settings: Settings, node: Node, own: NodeSettings, **cluster: object) -> dict[str, Any]:
    """A node's settings, as `skyiac.runtime.directory.Settings` reads them."""
    where = {"cloud": settings.cloud, "region": settings.region, "zone": settings.zone}
    document = {
        "format": SETTINGS_FORMAT,
        "version": VERSION,
        "digest": zipapp.digest(),
        "python": node.python,
        "home": node.home,
        "env": dict(own.env),
        "inherit_env": own.inherit_env,
        "installs_tools": own.installs_tools,
        "binds": {target: asdict(bind) for target, bind in own.binds.items()},
        "cluster_info": {"cluster_name": settings.cluster, **where},
        "lease": settings.lease,
        "backoff": settings.backoff,
        "log_limit": settings.log_limit,
        "idle": settings.idle,
        "hooks": list(settings.hooks),
        "pool": settings.pool,
        "group": settings.group,
        **cluster,
    }
    return {**document, "stamp": hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()}


def _await_members(nodes: Sequence[Node]) -> AgentInfo:
    deadline = time.monotonic() + _JOIN_TIMEOUT
    pause = 0.005
    with Client(nodes[0]) as client:
        while True:
            info = client.info()
            absent = next((node for node, state in zip(nodes, info.nodes, strict=True) if not state.joined), None)
            if absent is None or info.offline:
                return info
            if time.monotonic() > deadline:
                break
            time.sleep(pause := min(pause * 1.5, 0.5))
    problem = _run(absent, "problem") if absent is not nodes[0] else None
    raise SkyiacError(
        "node-not-joined",
        f"node {absent.ip} did not join the cluster: {problem or 'its supervisor does not answer'}",
        "let it reach the head on that port" if problem else f"see {absent.agent_dir}/agent.log on it",
    )


def _in_parallel(ranks: range, action: Callable[[int], _Result]) -> list[_Result]:
    """Run `action` for every rank. One node's failure does not stop the others."""
    with ThreadPoolExecutor(_MAX_PARALLEL) as pool:
        return [future.result() for future in [pool.submit(action, rank) for rank in ranks]]


def _run(
    node: Node, op: str, timeout: float | None = 180, *, prefer_installed: bool = False, **arguments: object
) -> Any:
    """Run an operation of `skyiac.runtime.admin` on the node.

    `prefer_installed` spares sending the agent's code, for an operation that every release has.
    """
    request = json.dumps({"op": op, "agent_dir": node.agent_dir, **arguments}).encode()
    ended = node.connect().run(zipapp.command(node, "admin"), request, timeout) if prefer_installed else None
    if ended is None or REPLY_MARKER.encode() not in ended.stdout:
        ended = zipapp.run_uninstalled(node, "admin", stdin=request, timeout=timeout)
    _, marker, text = ended.stdout.decode(errors="replace").partition(REPLY_MARKER)
    if not marker:
        cause = ended.stderr.strip().rpartition("\n")[2] or f"exit code {ended.code}"
        raise SkyiacError("node-error", f"node {node.ip}: {node.python} failed: {cause}")
    reply, _ = json.JSONDecoder().raw_decode(text)
    if error := reply.get("error"):
        raise SkyiacError(error["code"], f"node {node.ip}: {error['message']}", error["hint"])
    return reply["result"]
