"""Reads the CSV of `--grid-file`: a header of variables' names, and a row for each job."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path

from skyiac.client.grids import MAX_JOBS, MAX_MESSAGE, Grid
from skyiac.compiler.diagnostics import InvalidInputError
from skyiac.compiler.front.encoding import decode
from skyiac.compiler.source import Span
from skyiac.loader.files import read_bytes

_EXCEL_HINT = re.compile(r'\A"?sep=.*')
_ONE_COLUMN = "\x1f"


def read_grid(name: str, cwd: Path) -> Grid:
    content = read_bytes(name, cwd, MAX_MESSAGE + 1)
    if len(content) > MAX_MESSAGE:
        message = f"the file is larger than {MAX_MESSAGE >> 20} MiB"
        raise InvalidInputError.at(Span(name), "grid-too-large", message, "split it into several sweeps")
    return parse_grid(decode(content, name).text, name)


def parse_grid(text: str, name: str) -> Grid:
    records = _records(text, name)
    line, header = next(records, (1, []))
    columns = {place: cell.strip() for place, cell in enumerate(header) if cell.strip()}
    seen: set[str] = set()
    for variable in columns.values():
        if not (variable.isascii() and variable.isidentifier()):
            hint = "the first row names the variables, in letters, digits and `_`"
            raise _error(name, line, f"{variable[:40]!r} is not a variable's name", hint)
        if variable in seen:
            raise _error(name, line, f"two columns are named {variable}", "rename or remove one")
        seen.add(variable)
    rows: list[list[str]] = []
    for line, cells in records:
        if len(cells) <= max(columns):
            raise _error(name, line, "this row has fewer values than the header", "leave a cell empty for no value")
        if any(cell for place, cell in enumerate(cells) if place not in columns):
            hint = "name its column in the first row, or quote a value that contains the separator"
            raise _error(name, line, "this row has a value in a column with no name", hint)
        if len(rows) == MAX_JOBS:
            message = f"the grid has more than {MAX_JOBS:,} rows, which is all that one submission holds"
            raise InvalidInputError.at(Span(name), "grid-too-large", message, "split it into several sweeps")
        rows.append([cells[place] for place in columns])
    if not rows:
        raise _error(name, line, "the grid has no jobs", "write the variables' names, and then a row for each job")
    return Grid(list(columns.values()), rows)


def _records(text: str, name: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each row that is not empty, with its first line."""
    text = _EXCEL_HINT.sub("", text)
    # A name holds no separator, so the header shows which is used.
    header = re.search(r"(?m)^.*\w.*", text)
    separator = re.search(r"[,;]", header[0]) or re.search(r"(?<=\S)\t(?=\s*\S)", header[0]) if header else None
    delimiter = separator[0] if separator else _ONE_COLUMN
    padding = " \t\n".replace(delimiter, "")
    lines = (f"{line.rstrip(padding)}\n" for line in io.StringIO(text))
    reader, line = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True), 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        hint = 'close each quote, and write a quote inside a quoted value as `""`'
        raise _error(name, line, f"this row is not valid CSV: {error}", hint) from None


def _error(name: str, line: int, message: str, hint: str) -> InvalidInputError:
    return InvalidInputError.at(Span(name, line, 1, line, 1), "invalid-grid", message, hint)
