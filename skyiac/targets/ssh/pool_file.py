"""`ssh_node_pools.yaml`, which lists the machines that a lab already has."""

import os
from pathlib import Path

from skyiac.compiler.diagnostics import Diagnostics, Related
from skyiac.compiler.front.decode import decode
from skyiac.compiler.model.base import REQUIRED, Model, key
from skyiac.compiler.tree import Node
from skyiac.loader.targets import TargetFile


class Login(Model):
    user: str | None = key("The account on the host.")
    identity_file: str | None = key("A private key. By default those of your SSH config and agent.")
    port: int | None = key("The SSH port.", ge=1, le=65535)
    password: str | int | float | None = key("SkyPilot's password for sudo, which skyiac does not need.", repr=False)


class HostEntry(Login):
    ip: str = key("An address, a name, or an alias of your SSH config.", REQUIRED, min_length=1)


class Pool(Login):
    hosts: tuple[HostEntry, ...] = key("The machines.", REQUIRED, min_length=1)


def pool_file() -> str:
    return os.environ.get("SKYIAC_SSH_POOLS") or "~/.sky/ssh_node_pools.yaml"


def pool_hosts(name: str, node: Node, diagnostics: Diagnostics) -> tuple[HostEntry, ...]:
    """Return a pool's hosts, each with the pool's settings filled in."""
    if (listed := node.get("hosts")) and listed.items:
        node = node.put(("hosts",), listed._replace(value=_as_maps(listed.items, diagnostics)))
    if (pool := decode(Pool, node, diagnostics, (name,))) is None:
        return ()
    for login in (pool, *pool.hosts):
        if login.password is not None:
            message = "`password` has no effect: skyiac logs in by key, and needs no root"
            diagnostics.note(login.span("password")._replace(source=None), "ignored-key", message, "remove it")
    hosts: dict[tuple[str, int | None], HostEntry] = {}
    for own in pool.hosts:
        host = own.but(**{field: getattr(own, field) or getattr(pool, field) for field in Login.model_fields})
        if (first := hosts.setdefault((host.ip.lower(), host.port), host)) is not host:
            listed_twice(name, first, host, diagnostics)
    return tuple(hosts.values())


def listed_twice(pool: str, first: HostEntry, second: HostEntry, diagnostics: Diagnostics) -> None:
    also = "" if first.ip == second.ip else f", also as {first.ip}"
    message = f"pool {pool} lists {second.ip} twice{also}"
    diagnostics.error(
        second.span("ip"), "duplicate-host", message, "remove one", Related(first.span("ip"), "first here")
    )


def _as_maps(items: tuple[Node, ...], diagnostics: Diagnostics) -> tuple[Node, ...]:
    hosts = []
    for item in items:
        if item.text is not None:
            hosts.append(Node({"ip": item._replace(value=item.text, typed=None)}, item.span))
        elif item.get("ip"):
            hosts.append(item)
        else:
            diagnostics.warning(item.span, "missing-key", "this host has no `ip`, and is passed over", "add `ip`")
    return tuple(hosts)


def _is_pool_file(path: Path) -> bool:
    is_in_use = os.path.realpath(path) == os.path.realpath(os.path.expanduser(pool_file()))
    return is_in_use or path.name in ("ssh_node_pools.yaml", "ssh_node_pools.yml")


def _lists_pools(document: Node) -> bool:
    return bool(document.entries) and all(pool.get("hosts") for pool in document.entries.values())


def _check_pools(document: Node, diagnostics: Diagnostics) -> None:
    for name, pool in document.entries.items():
        pool_hosts(name, pool, diagnostics)


POOL_FILE = TargetFile(
    name="pools",
    description="a list of SSH pools",
    hint="keep it at ~/.sky/ssh_node_pools.yaml, and write `infra: ssh/POOL` in a task",
    matches_path=_is_pool_file,
    matches_content=_lists_pools,
    check=_check_pools,
)
