"""Volumes, and the clusters that use them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from skyiac.compiler.environments import SEPARATOR, unqualify
from skyiac.compiler.plan import VolumePlan
from skyiac.errors import SkyiacError
from skyiac.home import write_private
from skyiac.loader.targets import discovery_for
from skyiac.state.backend import Kind
from skyiac.state.plan_summary import PlanSummary
from skyiac.state.state import StackState
from skyiac.state.store import Store
from skyiac.state.target_checks import handle_of
from skyiac.tokens import VOLUME


@dataclass(frozen=True)
class VolumeStatus:
    name: str
    environment: str
    type: str
    infra: str
    size_gib: int | None
    status: Literal["READY", "IN_USE", "INIT"]
    """`INIT` is one whose apply did not finish."""
    used_by: list[str]
    pods: list[str] | None
    """Whoever made them. None if the target has no pods, or cannot be asked."""
    monthly_cost: float | None
    borrowed: bool
    handle: Mapping[str, Any] | None
    """Where it is, in the target's terms."""


def cluster_summaries(store: Store) -> list[PlanSummary]:
    return [state.summary for state in store.read_all(Kind.CLUSTER) if state.record]


def volume_statuses(store: Store, states: Sequence[StackState]) -> list[VolumeStatus]:
    clusters = cluster_summaries(store) if states else []
    return [volume_status(state, clusters, pods_using(state.volume_plan)) for state in states if state.record]


def volume_status(state: StackState, clusters: Iterable[PlanSummary], pods: list[str] | None = None) -> VolumeStatus:
    plan, users = state.volume_plan, users_of(state, clusters)
    return VolumeStatus(
        name=state.id.name,
        environment=state.environment,
        type=plan.type,
        infra=plan.placement.infra,
        size_gib=plan.size_gib,
        status="IN_USE" if users or pods else "READY" if state.is_complete else "INIT",
        used_by=users,
        pods=pods,
        monthly_cost=plan.cost.monthly,
        borrowed=plan.borrowed,
        handle=handle_of(state),
    )


def users_of(volume: StackState, clusters: Iterable[PlanSummary]) -> list[str]:
    name = volume.record and volume.summary.physical_name
    users = sorted(cluster.name for cluster in clusters if name in cluster.volumes_in_use)
    if volume.is_borrowed and (environment := volume.required_record.environment):  # Each borrows the same storage.
        return [user for user in users if unqualify(user, environment) != user]
    return users


def pods_using(plan: VolumePlan) -> list[str] | None:
    try:
        return discovery_for(plan.placement.cloud).pods_using(plan)
    except SkyiacError:
        return None


def refuse_if_mounted(volume: StackState) -> None:
    """Its deletion would hang for as long as such a pod lasts."""
    if volume.record and not volume.is_borrowed and (pods := pods_using(volume.volume_plan)):
        raise SkyiacError("volume-in-use", f"{volume.id} is in use by the pods {', '.join(pods)}", "end them first")


def refuse_if_in_use(volume: StackState, clusters: Iterable[PlanSummary]) -> None:
    if users := users_of(volume, clusters):
        message = f"{volume.id} is in use by {', '.join(users)}"
        raise SkyiacError("volume-in-use", message, f"first unmount it, or run `skyiac down {' '.join(users)}`")


def refuse_taken_names(store: Store, new: Sequence[VolumePlan]) -> None:
    """A renamed volume keeps its first name where it is stored. Two stacks must never share that storage."""
    volumes = store.read_all(Kind.VOLUME) if new else []
    holders = {
        state.summary.physical_name: state.id
        for state in volumes
        if state.record and not (state.is_borrowed and state.record.environment)
    }
    for plan in (plan for plan in new if plan.physical_name == plan.name):
        if holder := holders.get(plan.physical_name):
            message = f"the name {plan.name} is taken: {holder} had it first, and its storage still bears it"
            hint = f"to rename it back, write `renamed_from: {holder.name.rpartition(SEPARATOR)[2]}`; or choose another"
            raise SkyiacError("volume-exists", message, hint)


def note_new(store: Store, volume: StackState) -> None:
    if note := _note_of_new(store, volume):
        write_private(note, b"")


def note_mounted(store: Store, volumes: Iterable[StackState]) -> None:
    for note in filter(None, (_note_of_new(store, volume) for volume in volumes)):
        note.unlink(missing_ok=True)


def was_never_mounted(store: Store, volume: StackState) -> bool:
    """Whether skyiac made it, and no cluster has used it since. False where that is not known."""
    note = _note_of_new(store, volume)
    return note is not None and note.exists()


def _note_of_new(store: Store, volume: StackState) -> Path | None:
    """Only a directory backend shares such notes among all who could mount the volume."""
    return (
        store.backend.metadata_dir / "unused" / volume.record.label
        if volume.record and store.backend.directory
        else None
    )


def handles_of(volumes: Iterable[StackState]) -> dict[str, Mapping[str, Any] | None]:
    """By physical name."""
    return {state.summary.physical_name: handle_of(state) for state in volumes if state.record}


def require_ready(volume: StackState) -> StackState:
    if not volume.outputs_of(VOLUME).get("handle"):
        raise SkyiacError("volume-not-ready", f"{volume.id} was deleted, or never finished", "apply its file again")
    return volume
