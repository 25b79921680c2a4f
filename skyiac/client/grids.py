"""The values that the jobs of a sweep differ in."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, product

from skyiac.errors import SkyiacError
from skyiac.runtime.wire import MAX_JOBS, MAX_MESSAGE

__all__ = ["MAX_JOBS", "MAX_MESSAGE", "Grid", "GridLike", "combine"]

GridLike = Mapping[str, Sequence[object]] | Iterable[Mapping[str, object]]


@dataclass(frozen=True)
class Grid:
    names: Sequence[str]
    rows: Sequence[Sequence[str]]

    @classmethod
    def of(cls, given: "GridLike | Grid") -> "Grid":
        """The grid of every combination of a mapping's values, or of the rows of a list."""
        if isinstance(given, Grid):
            return given
        if isinstance(given, Mapping):
            if text := next((name for name, values in given.items() if isinstance(values, str)), None):
                raise SkyiacError("invalid-grid", f"the grid's {text} is text", "give a list of values")
            check_size(math.prod(map(len, given.values())))
            return combine([cls([name], [[str(value)] for value in values]) for name, values in given.items()])
        rows = list(islice(given, MAX_JOBS + 1))
        if any(row.keys() != rows[0].keys() for row in rows):
            raise SkyiacError("invalid-grid", "the grid's rows have different variables", "give each row all of them")
        names = list(rows[0]) if rows else []
        return combine([cls(names, [[str(row[name]) for name in names] for row in rows])])


def combine(grids: Sequence[Grid], jobs_each: int = 1) -> Grid:
    """Every combination of the grids' rows, with the last grid changing fastest. The size is checked first."""
    names = [name for grid in grids for name in grid.names]
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise SkyiacError("invalid-grid", f"the grid has {twice} twice", "give all its values in one place")
    count = math.prod(len(grid.rows) for grid in grids)
    if not (count and names):
        raise SkyiacError("invalid-grid", "the grid is empty", "give it a variable, and each variable a value")
    check_size(count * jobs_each)
    size = sum(count // len(grid.rows) * sum(len(value) + 3 for row in grid.rows for value in row) for grid in grids)
    if size > MAX_MESSAGE:
        message = f"the grid's values come to {size >> 20} MiB, and one submission holds {MAX_MESSAGE >> 20}"
        raise SkyiacError("grid-too-large", message, "put long values in files, and name those in the grid")
    return Grid(names, [[value for row in rows for value in row] for rows in product(*(grid.rows for grid in grids))])


def check_size(jobs: int) -> None:
    if jobs > MAX_JOBS:
        count = f"{jobs:,}" if jobs < 10**15 else f"about 10^{math.log10(jobs):.0f}"
        message = f"the grid makes {count} jobs, and one submission holds at most {MAX_JOBS:,}"
        raise SkyiacError("grid-too-large", message, "use fewer values, or split it into several sweeps")
