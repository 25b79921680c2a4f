"""The steps of every command that deletes or forgets stacks: preview, confirm, delete."""

import sys
import threading
from collections.abc import Collection, Sequence

from skyiac.cli.output import confirm, note, say
from skyiac.cli.previews import print_preview
from skyiac.cli.progress import Display
from skyiac.controller.presence import request_round
from skyiac.deploy.apply.destroy import Teardown, prepare_teardown
from skyiac.state.backend import Kind
from skyiac.text import plural, printable


def ask_and_forget(kind: Kind, patterns: Sequence[str], *, yes: bool, hint: str, reason: str | None) -> None:
    with prepare_teardown(kind, patterns, Display(reason).context, has_key=False) as teardown:
        for text in teardown.notes:
            note(printable(text))
        if names := _listed(teardown):
            confirm(f"Forget {names}? Nothing is deleted, and what bills goes on billing.", yes=yes)
            teardown.forget()
            say(f"Forgot {names}. {hint}")


def show_and_delete(
    kind: Kind,
    patterns: Sequence[str],
    *,
    yes: bool,
    allow_loss: Collection[str] = (),
    has_key: bool = True,
    saves_jobs: bool = True,
    reason: str | None = None,
) -> None:
    display = Display(reason)
    with prepare_teardown(kind, patterns, display.context, has_key=has_key, saves_jobs=saves_jobs) as teardown:
        for text in teardown.notes:
            note(printable(text))
        if not (names := _listed(teardown)):
            return
        print_preview(teardown.preview, sys.stderr)
        is_agreed, asking = yes or set(teardown.names) <= set(allow_loss), threading.Lock()
        confirm(f"Delete {names}?", yes=is_agreed)

        def ask(problem: str) -> bool:
            with asking:
                return display.ask(printable(f"{problem[0].upper()}{problem[1:]}. Delete it all the same?"))

        with display.working("Deleting"):
            teardown.destroy_all(allow_loss, None if is_agreed else ask)
    request_round(teardown.store.backend)  # A queued launch may have room now, or the controller nothing to do.
    say(f"Deleted {names}.")


def _listed(teardown: Teardown) -> str:
    fronts = {each.state.id.name for each in teardown.removals if each.state.is_front}

    def described(name: str, parts: int) -> str:
        part = "replica" if name in fronts else "task"
        return f"{name} (with {plural(parts, part)})" if parts else name

    return ", ".join(described(name, parts) for name, parts in teardown.names.items())
