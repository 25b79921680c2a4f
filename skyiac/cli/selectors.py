"""The ids, ranges and filters by which every command picks jobs."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Annotated, TypeVar

import typer

from skyiac.cli.flag_groups import with_flags
from skyiac.client.jobs import JobStatus
from skyiac.client.selection import Selection
from skyiac.client.specs import user_name
from skyiac.errors import SkyiacError

ResultT = TypeVar("ResultT")

JobsArgument = Annotated[
    list[str] | None, typer.Argument(metavar="[JOBS]...", help="Ids and ranges: 3 7 12-20.", show_default=False)
]
AllUsersOption = Annotated[bool, typer.Option("--all-users", "-u", help="Everybody's jobs, not only yours.")]

_RANGE = re.compile(r"([0-9]{1,15})(?:-([0-9]{1,15}))?")


def _filters(
    name: Annotated[
        str | None, typer.Option("--name", "-n", metavar="GLOB", help="Only jobs with such a name.")
    ] = None,
    status: Annotated[
        list[JobStatus] | None,
        typer.Option("--status", metavar="STATUS", case_sensitive=False, help="Only jobs with one of these statuses."),
    ] = None,
    user: Annotated[str | None, typer.Option("--user", metavar="USER", help="Only this user's jobs.")] = None,
    sweep: Annotated[int | None, typer.Option("--sweep", metavar="ID", min=1, help="Only this sweep's jobs.")] = None,
) -> Selection:
    return Selection((), name, status or None, user, sweep)


def with_filters(command: Callable[..., ResultT]) -> Callable[..., ResultT]:
    """Adds `--name`, `--status`, `--user` and `--sweep` to a typer command, as its parameter `filters`."""
    return with_flags(command, "filters", _filters)


def selection_of(words: Iterable[str] | None, filters: Selection) -> Selection:
    return replace(filters, ranges=parse_ranges(words or ()))


def parse_ranges(words: Iterable[str]) -> list[range]:
    """Reads `3 7 12-20`, or `3,7,12-20`."""
    ranges = []
    for word in words:
        for part in re.split(r"[,\s]+", word.strip(", ")):
            found = _RANGE.fullmatch(part)
            ids = range(int(found[1]), int(found[2] or found[1]) + 1) if found else None
            if not ids:
                hint = "write ids and ranges such as `3,7,12-20`, or pick jobs by `--name`"
                raise SkyiacError("usage", f"{part!r} is not a job's id or a range from low to high", hint)
            ranges.append(ids)
    return ranges


def own_by_default(selection: Selection, *, all_users: bool) -> Selection:
    """The selection for a command that changes jobs: only ids and `--all-users` reach a colleague's."""
    if all_users or selection.ranges:
        return selection
    if selection.user not in (None, user_name()):
        raise SkyiacError("usage", f"the jobs of {selection.user} are not yours", "add --all-users to change them")
    return replace(selection, user=user_name())


def nothing_matches(cluster: str | None) -> SkyiacError:
    return SkyiacError("unknown-job", f"no job of cluster {cluster} matches", f"`skyiac queue {cluster}` lists them")
