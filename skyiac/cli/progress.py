"""Shows what the engine is doing: a line for each resource, live on a terminal and one after another elsewhere."""

import logging
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from skyiac.cli.output import confirm, is_fancy, note, say, styled, warn
from skyiac.errors import SkyiacError
from skyiac.state.context import Event, OperationContext
from skyiac.text import printable

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

_WORDS = {
    "create": ("creating", "created"),
    "update": ("updating", "updated"),
    "replace": ("replacing", "replaced"),
    "delete": ("deleting", "deleted"),
}
_SLOW_SECONDS = 3
"""In a log, only a step that takes longer says what it waits for."""


class Display:
    def __init__(self, reason: str | None = None) -> None:
        self.context = OperationContext(on_event=self._show, reason=reason)
        self._begun: dict[tuple[str, str | None, str | None], tuple[float, str, TaskID | None]] = {}
        self._live: Progress | None = None
        self._postponed: dict[str, threading.Timer] = {}
        self._lock = threading.Lock()
        logger = logging.getLogger("skyiac")  # Says that an engine is being installed.
        logger.setLevel(logging.INFO)
        logger.handlers = [_LogHandler()]

    @contextmanager
    def working(self, title: str) -> Iterator[None]:
        if not is_fancy(sys.stderr):
            yield
            return
        from rich.console import Console
        from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

        columns = (SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn())
        console = Console(file=sys.stderr, soft_wrap=True)
        with Progress(*columns, console=console, transient=True, redirect_stdout=False) as self._live:
            self._live.add_task(title)
            try:
                yield
            finally:
                self._live = None

    def ask(self, question: str) -> bool:
        """Pauses the display to ask a question. With no terminal the answer is no, even with -y."""
        if self._live:
            self._live.stop()
        try:
            confirm(question, yes=False)
        except SkyiacError:
            return False
        finally:
            if self._live:
                self._live.start()
        return True

    def _show(self, event: Event) -> None:
        key = (event.stack, event.type, event.resource)  # A Service and its StatefulSet share a name.
        with self._lock:
            if event.kind == "warning":
                warn(printable(f"{event.stack}: {event.message}"))
            elif event.kind == "note":
                note(printable(f"{event.stack}: {event.message}"))
            elif event.kind == "started":
                text = f"{_WORDS[event.op or 'update'][0]} {_label(event)}"
                self._begun[key] = (time.monotonic(), text, self._live.add_task(text) if self._live else None)
                if not self._live:
                    say(f"  {text}")
            elif key in self._begun:
                self._show_update(event, *self._begun[key])

    def _show_update(self, event: Event, began: float, text: str, line: "TaskID | None") -> None:
        if timer := self._postponed.pop(f"{event.stack} {text}", None):
            timer.cancel()
        if event.kind == "status":
            status = f"{text}: {printable(event.message or '')}"
            if self._live and line is not None:
                self._live.update(line, description=status)
            elif (left := began + _SLOW_SECONDS - time.monotonic()) > 0:  # It may be the last for hours.
                timer = self._postponed[f"{event.stack} {text}"] = threading.Timer(left, say, [f"  {status}"])
                timer.daemon = True
                timer.start()
            else:
                say(f"  {status}")
            return
        del self._begun[event.stack, event.type, event.resource]
        if self._live and line is not None:
            self._live.remove_task(line)
        if event.kind == "failed":
            say(f"{styled('✗', 'red', sys.stderr)} failed {text}")
        else:
            took = styled(f"({time.monotonic() - began:.1f} s)", "dim", sys.stderr)
            say(f"{styled('✓', 'green', sys.stderr)} {_WORDS[event.op or 'update'][1]} {_label(event)} {took}")


class _LogHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


def _label(event: Event) -> str:
    return printable(f"{(event.type or '').rpartition(':')[2]} {event.resource}")
