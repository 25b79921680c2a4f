"""Which of a cluster's jobs a command is about."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from skyiac.client.jobs import Job, JobStatus


@dataclass(frozen=True)
class Selection:
    """Ids, narrowed by filters. With no ids, the filters choose among all jobs."""

    ranges: Sequence[range] = ()
    name: str | None = None
    """A glob."""
    statuses: Collection[JobStatus] | None = None
    user: str | None = None
    sweep: int | None = None

    def __bool__(self) -> bool:
        return bool(self.ranges) or self.has_filters

    @property
    def has_filters(self) -> bool:
        return any(each is not None for each in (self.name, self.statuses, self.user, self.sweep))

    @property
    def single_id(self) -> int | None:
        """The id, if the selection is one id and nothing else."""
        is_single = len(self.ranges) == 1 and len(self.ranges[0]) == 1 and not self.has_filters
        return self.ranges[0].start if is_single else None

    def ids(self, last_id: int) -> list[int]:
        """The ids that it names, in order. A range may reach past `last_id`, but its start is kept, to be refused."""
        clipped = (range(each.start, max(min(each.stop, last_id + 1), each.start + 1)) for each in self.ranges)
        return list(dict.fromkeys(job_id for each in clipped for job_id in each))

    def matches(self, job: Job) -> bool:
        is_named = not self.ranges or any(job.id in each for each in self.ranges)
        return is_named and self.passes_filters(job.name, job.status, job.user, job.sweep.id if job.sweep else None)

    def passes_filters(self, name: str | None, status: str, user: str, sweep: int | None) -> bool:
        return (
            (self.name is None or fnmatchcase(name or "", self.name))
            and (self.statuses is None or status in self.statuses)
            and self.user in (None, user)
            and self.sweep in (None, sweep)
        )
