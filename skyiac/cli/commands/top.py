"""`top`."""

import shutil
import sys
import time
from enum import Enum
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from skyiac.cli.names import ClusterName
from skyiac.cli.output import is_fancy, print_json, say, styled

if TYPE_CHECKING:
    from skyiac.client.client import Client
    from skyiac.client.usage import ClusterUsage

_REFRESH_SECONDS = 2
_ENTER_SCREEN, _LEAVE_SCREEN = "\x1b[?1049h\x1b[?25l\x1b[?7l", "\x1b[?7h\x1b[?25h\x1b[?1049l"
"""The alternate screen, with no cursor and no wrapping."""
_HOME, _CLEAR_LINE, _CLEAR_BELOW = "\x1b[H", "\x1b[K", "\x1b[J"


class TopFormat(str, Enum):
    TEXT = "text"
    JSON = "json"
    PROMETHEUS = "prometheus"


def top(
    cluster: ClusterName,
    once: Annotated[bool, typer.Option("--once", help="Print once, as it does off a terminal.")] = False,
    output: Annotated[TopFormat, typer.Option("--format", help="How to print the result.")] = TopFormat.TEXT,
) -> None:
    """Show what each node, GPU and running job uses now."""
    from skyiac.cli import prometheus
    from skyiac.deploy.clusters.connection import connect

    with connect(cluster) as client:
        usage = client.usage()
        if output is TopFormat.JSON:
            print_json(usage.to_json())
        elif output is TopFormat.PROMETHEUS:
            sys.stdout.buffer.write(prometheus.render(usage).encode())
        elif once or not is_fancy(sys.stdout):
            print("\n".join(_lines(usage, shutil.get_terminal_size().columns)))
            if not usage.jobs:
                say("No job is running.")
        else:
            _show_live(client, usage)


def _show_live(client: "Client", usage: "ClusterUsage") -> None:
    """Redraws until Ctrl-C, which is the way to leave and so no failure."""
    try:
        sys.stdout.write(_ENTER_SCREEN)
        _redraw_forever(client, usage)
    except KeyboardInterrupt:
        pass
    finally:
        print(_LEAVE_SCREEN, end="", flush=True)


def _redraw_forever(client: "Client", usage: "ClusterUsage") -> NoReturn:
    while True:
        width, height = shutil.get_terminal_size()
        title = f"{usage.cluster} at {usage.at.astimezone():%H:%M:%S}, {len(usage.jobs)} running. Ctrl-C leaves."
        lines = [title, "", *_lines(usage, width, height - 2)]
        print(_HOME + "\n".join(line + _CLEAR_LINE for line in lines) + _CLEAR_BELOW, end="", flush=True)
        time.sleep(_REFRESH_SECONDS)
        usage = client.usage()


def _lines(usage: "ClusterUsage", width: int, height: int = sys.maxsize) -> list[str]:
    """The tables, one below the other. If they are too high, the longest are cut, so that each shows."""
    from skyiac.cli.usage_table import tables

    found = tables(usage, width)
    limit = max(map(len, found))
    while limit > 3 and sum(min(len(table), limit) + 1 for table in found) - 1 > height:
        limit -= 1
    lines: list[str] = []
    for header, *rows in found:
        if len(rows) >= limit:
            rows = [*rows[: limit - 2], f"and {len(rows) - limit + 2} more, which --once shows"]
        lines += [styled(header, "bold", sys.stdout), *rows, ""]
    return lines[:-1]
