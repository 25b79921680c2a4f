"""Finds the clusters that belong to a service or a job group, from the name that a command is given."""

from skyiac.errors import SkyiacError
from skyiac.state.backend import Kind, StackId
from skyiac.state.programs.view import WithPrograms
from skyiac.state.selection import select
from skyiac.state.state import StackState
from skyiac.state.store import Store


def children_last_seen(store: Store, name: str) -> list[StackState]:
    """Returns the replicas of a service, or the members of a job group, in `child_order`."""
    names = (each for each in store.names_last_seen(Kind.CLUSTER) if each.startswith(f"{name}."))
    states = (store.last_seen(StackId(Kind.CLUSTER, each)) for each in names)
    return sorted((state for state in states if state.parent == name), key=child_order)


def child_order(child: StackState) -> int:
    """Sorts replicas by id, and members as their file has them."""
    replica, group = child.summary.replica, child.summary.group
    return replica.id if replica else group.tasks.index(group.task) if group else 0


def members_named(store: Store, name: str) -> list[StackState]:
    """Returns the members of the job group `name`. A cluster of that name comes first, and has none."""
    if not StackId.can_have(name) or WithPrograms(store).last_seen(StackId(Kind.CLUSTER, name)).exists:
        return []
    found = select(store, Kind.CLUSTER, [name], recent_will_do=True, with_children=True).states
    return sorted((each for each in found if each.parent == name and each.summary.group), key=child_order)


def refuse_service(store: Store, name: str, refusal: str, hint: str) -> None:
    """Raises if the cluster is a service's front or replica. `{service}` in `hint` stands for the service's name."""
    if StackId.can_have(name):
        seen = WithPrograms(store).last_seen(stack := StackId(Kind.CLUSTER, name))
        if error := service_refusal(seen if seen.exists else store.read(stack), refusal, hint):
            raise error


def service_refusal(state: StackState, refusal: str, hint: str) -> SkyiacError | None:
    if not (state.is_front or state.is_replica):
        return None
    what = f"a replica of the service {state.parent}" if state.is_replica else "a service"
    message = f"{state.id.name} is {what}, and {refusal}"
    return SkyiacError("is-service", message, hint.format(service=state.parent or state.id.name))


def refuse_cancel(store: Store, name: str) -> None:
    hint = "`skyiac down {service}` deletes the service, and `skyiac down {service}.ID` has one replica replaced"
    refuse_service(store, name, "its jobs must keep running", hint)
