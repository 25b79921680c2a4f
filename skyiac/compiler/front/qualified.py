"""Gives what a checked file defines or mounts its full name in an environment."""

from collections.abc import Collection
from dataclasses import replace

from skyiac.compiler.environments import SEPARATOR, qualify
from skyiac.compiler.front.document import CheckedFile
from skyiac.compiler.model.mounts import NamedVolume
from skyiac.compiler.model.resources import Resources
from skyiac.compiler.model.task import Task


def with_full_names(file: CheckedFile, environment: str | None, defined: Collection[str]) -> CheckedFile:
    """A mount may name the storage of another of the `defined` environments in full."""

    def full(name: str | None) -> str | None:
        is_anothers = name and SEPARATOR in name and name.partition(SEPARATOR)[0] in defined
        return name and qualify(name, None if is_anothers else environment)

    def with_disks(candidate: Resources) -> Resources:
        disks = tuple(disk.but(name=full(disk.name)) if disk.name else disk for disk in candidate.disks)
        return candidate.but(disks=disks) if disks else candidate

    def qualified(task: Task) -> Task:
        return task.but(
            renamed_from=full(task.renamed_from),
            volumes=tuple(
                mount.but(name=full(mount.name)) if isinstance(mount, NamedVolume) else mount for mount in task.volumes
            ),
            buckets=tuple(bucket if bucket.url else bucket.but(name=full(bucket.name)) for bucket in task.buckets),
            candidates=tuple(map(with_disks, task.candidates)),
        )

    volume = file.volume and file.volume.but(name=full(file.volume.name), renamed_from=full(file.volume.renamed_from))
    return replace(file, tasks=tuple(map(qualified, file.tasks)), volume=volume)
