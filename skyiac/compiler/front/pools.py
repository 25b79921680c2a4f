"""One pool of `ssh_node_pools.yaml` to its hosts."""

from skyiac.compiler.diagnostics import Diagnostics, Related
from skyiac.compiler.front.decode import decode
from skyiac.compiler.model.pools import HostEntry, Login, Pool
from skyiac.compiler.tree import Node


def pool_hosts(name: str, node: Node, diagnostics: Diagnostics) -> tuple[HostEntry, ...]:
    """Each with the pool's settings filled in."""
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
