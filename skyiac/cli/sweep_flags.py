"""The flags of `exec` that make a sweep, or make its jobs wait for others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from skyiac.cli.flag_groups import with_flags
from skyiac.cli.selectors import parse_ranges
from skyiac.errors import SkyiacError
from skyiac.runtime.wire import MAX_JOBS

if TYPE_CHECKING:
    from skyiac.client.grids import Grid


@dataclass(frozen=True)
class Batch:
    num_jobs: int
    grid: "Grid | None"
    max_parallel: int | None
    after: Sequence[int]
    after_any: Sequence[int]

    @property
    def is_sweep(self) -> bool:
        return self.num_jobs > 1 or self.grid is not None

    @property
    def first_row(self) -> dict[str, str]:
        """It stands for the grid while a task is checked, so that `envs` may leave these variables without a value."""
        return dict(zip(self.grid.names, self.grid.rows[0], strict=True)) if self.grid else {}

    def check_task(self, text: str) -> None:
        from skyiac.compiler.front.substitution import workdir_variables

        if used := self.first_row.keys() & workdir_variables(text):
            message = f"the task's `workdir` uses {min(used)}, and the jobs of a sweep share their files"
            raise SkyiacError("invalid-grid", message, "send a directory that holds them all, and `cd` in `run`")


def _from_flags(
    num_jobs: Annotated[
        int,
        typer.Option(
            "--num-jobs", metavar="N", min=1, help="Submit N, each with its own SKYPILOT_JOB_RANK.", show_default=False
        ),
    ] = 1,
    grid: Annotated[
        list[str] | None,
        typer.Option("--grid", metavar="K=V1,V2", help="A job for each value; several give every combination."),
    ] = None,
    grid_file: Annotated[
        list[str] | None,
        typer.Option("--grid-file", metavar="CSV", help="A job for each row; the first row names the variables."),
    ] = None,
    max_parallel: Annotated[
        int | None, typer.Option("--max-parallel", metavar="N", min=1, help="Run at most N of the sweep at once.")
    ] = None,
    after: Annotated[
        list[str] | None, typer.Option("--after", metavar="JOBS", help="Wait until these succeed: 3,7,12-20.")
    ] = None,
    after_any: Annotated[
        list[str] | None, typer.Option("--after-any", metavar="JOBS", help="Wait until these end, in any way.")
    ] = None,
) -> Batch:
    whole = _grid(grid or [], grid_file or [], num_jobs) if grid or grid_file else None
    batch = Batch(num_jobs, whole, max_parallel, _ids("--after", after), _ids("--after-any", after_any))
    if max_parallel and not batch.is_sweep:
        raise SkyiacError("usage", "--max-parallel limits a sweep", "add --grid, --grid-file or --num-jobs")
    return batch


def with_batch(command: Callable[..., int]) -> Callable[..., int]:
    """Adds these flags to a typer command, as its parameter `batch`."""
    return with_flags(command, "batch", _from_flags)


def _grid(assignments: Sequence[str], files: Sequence[str], num_jobs: int) -> "Grid":
    from skyiac.client.grids import Grid, combine
    from skyiac.compiler.credentials import is_credential
    from skyiac.compiler.front.job_variables import RESERVED
    from skyiac.loader.grid_files import read_grid

    grids = [read_grid(name, Path.cwd()) for name in files]
    for assignment in assignments:
        name, _, values = assignment.partition("=")
        if not (name.isascii() and name.isidentifier() and values):
            raise SkyiacError("usage", "--grid takes NAME=VALUE,VALUE", "a name is letters, digits and `_`")
        grids.append(Grid([name], [[value] for value in values.split(",")]))
    whole = combine(grids, num_jobs)
    for grid in grids:
        for name, *column in zip(grid.names, *grid.rows, strict=True):
            if name in RESERVED or name.startswith("_SKYIAC_"):
                raise SkyiacError("invalid-grid", f"skyiac sets {name} for each job", "choose another name")
            if any(is_credential(name, value) for value in set(column)):
                hint = "a grid's values are stored and shown in clear; pass it with --secret"
                raise SkyiacError("invalid-grid", f"a value of the grid's {name} seems to be a credential", hint)
    return whole


def _ids(flag: str, words: Sequence[str] | None) -> tuple[int, ...]:
    ranges = parse_ranges(words or ())
    if sum(map(len, ranges)) > MAX_JOBS:
        raise SkyiacError("usage", f"{flag} takes at most {MAX_JOBS:,} jobs", "check the ends of its ranges")
    return tuple(job_id for each in ranges for job_id in each)
