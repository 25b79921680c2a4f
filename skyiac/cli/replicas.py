"""`--replica`, which turns a command from a service's front to one of its replicas."""

from typing import TYPE_CHECKING, Annotated

import typer

from skyiac.cli.names import cluster_names
from skyiac.errors import SkyiacError

if TYPE_CHECKING:
    from skyiac.state.store import Store


def _ids(context: typer.Context, incomplete: str) -> list[str]:
    service = context.params.get("cluster") or next(iter(context.args), "")
    ends = (name.removeprefix(f"{service}.") for name in cluster_names(f"{service}.{incomplete}"))
    return [end for end in ends if end.isdecimal()]


ReplicaOption = Annotated[
    int | None,
    typer.Option("--replica", metavar="ID", min=1, help="This replica of a service.", autocompletion=_ids),
]


def cluster_of(store: "Store", name: str, replica: int | None, *, may_be_deleted: bool = False) -> str:
    """Returns the name of the cluster that is meant. With `may_be_deleted`, a record of its jobs will do."""
    from skyiac.deploy.clusters.connection import unknown_stack
    from skyiac.state.backend import Kind, StackId
    from skyiac.state.job_catalog import Catalog
    from skyiac.state.replicas import replica_stack

    if replica is None:
        return name
    stack = replica_stack(name, replica)
    if store.last_seen(stack).is_replica or (state := store.read(stack)).is_replica:
        return stack.name
    is_on_record = not state.exists and bool(Catalog.read(store.backend).named(stack.name))
    if is_on_record and may_be_deleted:
        return stack.name
    if is_on_record:
        hint = f"`skyiac logs {name} --replica {replica}` prints its log"
        raise SkyiacError("unknown-replica", f"replica {replica} of {name} was deleted", hint)
    if not (front := store.read(StackId(Kind.CLUSTER, name))).exists:
        raise unknown_stack(store, front.id)
    if not front.is_front:
        raise SkyiacError("not-a-service", f"{front.id} is not a service, so it has no replicas", "leave out --replica")
    raise SkyiacError("unknown-replica", f"service {name} has no replica {replica}", f"it has {_listed(store, name)}")


def note_if_front(store: "Store", name: str) -> None:
    """Says that a service's name alone means its front, which is seldom what its user is after."""
    from skyiac.cli.output import note
    from skyiac.state.backend import Kind, StackId

    if StackId.can_have(name) and store.last_seen(StackId(Kind.CLUSTER, name)).is_front:
        note(f"this is the front of {name}; --replica ID picks a replica, and it has {_listed(store, name)}")


def _listed(store: "Store", service: str) -> str:
    from skyiac.state.parents import child_order, children_last_seen

    return ", ".join(str(child_order(each)) for each in children_last_seen(store, service)) or "none now"
