"""What must keep working, as lines of text, one promise each. A line may be added, and never removed.

`RECORD_SURFACE=1 ./dev test tests/formats` adds the lines of whatever is new.
"""

import os
import re
from pathlib import Path

SURFACE = Path(__file__).with_name("surface")
_JSON_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}


def broken_promises(file, lines):
    """Returns the lines of `file` that `lines`, which describe today's code, no longer keep."""
    promised, lines = set(file.read_text().splitlines()), set(lines)
    if os.environ.get("RECORD_SURFACE"):
        file.write_text("".join(f"{line}\n" for line in sorted(promised | lines)))
    required = dict(filter(None, map(_requirement, lines)))

    def asks_no_more(line):
        subject, names = _requirement(line) or (None, None)
        return subject in required and required[subject] <= names

    untyped = {line.partition(": ")[0] for line in lines}
    return sorted(line for line in promised - lines - untyped if not asks_no_more(line))


def _requirement(line):
    found = re.fullmatch(r"(.*) requires \[(.*)\]", line)
    return found and (found[1], set(found[2].split(", ")) - {""})


def shape_of(path, value):
    """Each key of a JSON document. Of one that is null here, only its presence is promised."""
    yield path if value is None else f"{path}: {_JSON_TYPES[type(value)]}"
    if isinstance(value, dict):
        for key, item in value.items():
            yield from shape_of(f"{path}.{key}", item)
    elif isinstance(value, list):
        for item in value:
            yield from shape_of(f"{path}[]", item)
