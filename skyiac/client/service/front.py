"""Calls to the front or a gateway on a node. The other end is `skyiac.runtime.service.control`."""

import json
from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any

from skyiac.client import install
from skyiac.client.service.messages import FrontConfig, FrontReport, LoadSample, ReplicaHealth
from skyiac.errors import SkyiacError
from skyiac.remote.node import Node
from skyiac.runtime.service import control


def configure(node: Node, config: FrontConfig) -> FrontReport:
    """Store `config` on the front, and report once it is in effect or has failed.

    A front whose job has not started reports a `problem`, and finds the config when it does.
    """
    return _call(node, "configure", config=json.loads(json.dumps(asdict(config), default=dict)))


def report(node: Node) -> FrontReport:
    """How the front stands. One that does not serve reports only its `problem`."""
    return _call(node, "report")


def set_identity(node: Node, identity: str, *, is_gateway: bool) -> None:
    """Return once it is in effect. Requests that are under way go on."""
    report = _call(node, "set_gateway_identity" if is_gateway else "set_front_identity", identity=identity)
    if report.problem:
        raise SkyiacError("front-failed", f"node {node.ip}: {report.problem}")


def _call(node: Node, function: str, **arguments: object) -> FrontReport:
    if path := node.connect().local_path(node.agent_dir):
        try:
            return _parse(getattr(control, function)(str(path), **arguments))
        except OSError as error:
            raise SkyiacError("node-error", f"node {node.ip}: {error}") from error
    return _parse(install.call_installed(node, f"service.control:{function}", agent_dir=node.agent_dir, **arguments))


def _parse(reply: Mapping[str, Any]) -> FrontReport:
    known = {each.name for each in fields(ReplicaHealth)}
    return FrontReport(
        revision=reply.get("revision"),
        replicas={
            int(replica): ReplicaHealth(**{name: value for name, value in health.items() if name in known})
            for replica, health in reply.get("replicas", {}).items()
        },
        load=tuple(LoadSample(*row) for row in reply.get("load", ())),
        waiting=reply.get("waiting", 0),
        problem=reply["problem"],
    )
