"""Records a command in the history: once before it changes a stack, so that a kill leaves a trace, and at its end."""

import threading
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from typing import Any

from skyiac.engine.attribution import Attribution
from skyiac.errors import SkyiacError
from skyiac.state.backend import StackId
from skyiac.state.context import Event
from skyiac.state.git import commit_of
from skyiac.state.history.entry import HistoryEntry, Result
from skyiac.state.history.redaction import Redact, redactor
from skyiac.state.history.writer import Writer
from skyiac.state.state import StackState
from skyiac.state.store import Store

CONTROLLER = "controller"
"""The user of the controller's actions, whichever process takes them."""

_MOST_NOTES = 10
_MOST_CHARACTERS = 2000
_NOT_PREVIEWED = {"reasons": (), "loss": None, "loses_data": None}


@dataclass(frozen=True)
class Subject:
    """A stack that a command is about to change. The fields are those of `HistoryEntry`."""

    stack: StackId | None
    changes: Sequence[Mapping[str, Any]] = ()
    """If there are none, the engine's steps are recorded."""
    parent: str | None = None
    renamed_from: str | None = None
    file: str | None = None
    flags: Sequence[str] = ()


WHOLE_BACKEND = Subject(None)


class Recording:
    """The entries of one command. Make the change through `store`, whose engine runs and events it then sees."""

    def __init__(self, store: Store, common: HistoryEntry, redact: Redact) -> None:
        """`common` has what all its entries share."""
        context = replace(store.context, on_event=self._on_event, on_update=self._on_update)
        self.store = Store(store.backend, context)
        self._tell, self._common, self._redact = store.context.on_event, common, redact
        self._writer = Writer(store.backend)
        self._entries: dict[StackId | None, HistoryEntry] = {}
        self._steps = defaultdict[str | None, dict[object, Mapping[str, Any]]](dict)
        self._notes = defaultdict[str | None, deque[str]](lambda: deque(maxlen=_MOST_NOTES))
        self._lock = threading.RLock()

    def begin(self, subjects: Sequence[Subject]) -> None:
        with self._lock:
            entries = {subject.stack: self._entry_for(subject) for subject in subjects}
            self._entries |= entries
            self._writer.write(list(entries.values()))
            if None in entries:  # Such a command may go on to copy the store, which must then hold still.
                self._writer.wait()

    def conclude(self, stack: StackId, outcome: Result | SkyiacError) -> None:
        """Gives a stack another result than the command's."""
        result, error = (outcome, None) if isinstance(outcome, str) else (_result_of(outcome), outcome)
        with self._lock:
            if entry := self._entries.get(stack):
                self._entries[stack] = replace(entry, result=result, error=self._described(error))

    def end(self, error: BaseException | None) -> None:
        with self._lock:
            entries = [self._ended(entry, error) for entry in self._entries.values()]
            self._writer.write(entries)
        if warning := self._writer.close():
            self._tell(Event("warning", entries[0].stack or self._common.command, message=warning))

    def _entry_for(self, subject: Subject) -> HistoryEntry:
        common, stack = self._common, subject.stack
        is_child = stack and common.parent and stack.name.startswith(f"{common.parent}.")
        new = HistoryEntry(user=common.user, login=common.login, command=common.command)
        return replace(
            common,
            id=new.id,
            at=new.at,
            stack=stack.name if stack else None,
            kind=stack.kind.value if stack else None,
            parent=common.parent if is_child else subject.parent,
            renamed_from=subject.renamed_from,
            file=subject.file,
            flags=tuple(map(self._redact, subject.flags)),
            changes=tuple(map(self._redacted, subject.changes)),
        )

    def _ended(self, entry: HistoryEntry, error: BaseException | None) -> HistoryEntry:
        if entry.result == "unfinished":
            entry = replace(entry, result=_result_of(error), error=self._described(error))
        return replace(
            entry,
            ended_at=datetime.now(timezone.utc),
            changes=entry.changes or tuple(map(self._redacted, self._steps[entry.stack].values())),
            notes=tuple(dict.fromkeys((*entry.notes, *map(self._redact, self._notes[entry.stack])))),
        )

    def _on_update(self, stack: StackId) -> Attribution:
        with self._lock:
            former_names = {(each.kind, each.renamed_from) for each in self._entries.values()}
            if stack not in self._entries and (stack.kind.value, stack.name) not in former_names:
                self.begin([Subject(stack)])
        return _attribution_of(self._common)

    def _on_event(self, event: Event) -> None:
        with self._lock:
            if event.kind == "started":
                step = {"stack": event.stack, "op": event.op, "type": event.type, "name": event.resource}
                self._steps[event.stack][tuple(step.values())] = step | _NOT_PREVIEWED
            elif event.kind in ("note", "warning") and event.message and not event.resource:
                self._notes[event.stack].append(event.message)
        self._tell(event)

    def _redacted(self, change: Mapping[str, Any]) -> Mapping[str, Any]:
        return {**change, "name": self._redact(change["name"]), "reasons": list(map(self._redact, change["reasons"]))}

    def _described(self, error: BaseException | None) -> dict[str, str] | None:
        if error is None:
            return None
        if isinstance(error, SkyiacError):
            code, message = error.code, error.message
        elif isinstance(error, KeyboardInterrupt):
            code, message = "interrupted", "interrupted"
        elif isinstance(error, OSError) and error.strerror:
            code, message = "os-error", error.strerror
        else:
            code, message = "internal", type(error).__name__  # Its text may quote anything.
        return {"code": code, "message": self._redact(message)[:_MOST_CHARACTERS]}


def recorded(
    store: Store,
    command: str,
    subjects: Sequence[Subject] = (WHOLE_BACKEND,),
    *,
    note: str | None = None,
    redact: Redact | None = None,
    commit: str | None = None,
    dirty: bool | None = None,
    plan: str | None = None,
) -> AbstractContextManager[Recording]:
    """Records the block as a user's command. The block's exception, if any, is the result; recording raises none.

    Each of `subjects` gets an entry at once, and any other stack when the engine first changes it. `commit` is by
    default that of the caller's directory.
    """
    context, redact = store.context, redact or redactor(())
    common = HistoryEntry(
        user=context.actor.user,
        login=context.actor.login,
        command=command,
        commit=commit or commit_of(context.directory),
        dirty=dirty,
        plan=plan,
        reason=redact(context.reason) if context.reason else None,
        notes=(redact(note),) if note else (),
    )
    return _open(Recording(store, common, redact), subjects)


def recorded_upkeep(
    store: Store, action: str, state: StackState, note: str | None = None
) -> AbstractContextManager[Recording]:
    """Records the block as an action of the controller on `state`.

    An action that never reaches the engine leaves no entry: the controller may be refused the same one in each round.
    """
    redact = redactor([state])
    common = HistoryEntry(
        user=CONTROLLER,
        login=store.context.actor.login,
        command=action,
        parent=state.id.name if state.is_front else state.parent,
        notes=(redact(note),) if note else (),
    )
    return _open(Recording(store, common, redact), ())


@contextmanager
def _open(recording: Recording, subjects: Sequence[Subject]) -> Iterator[Recording]:
    try:
        recording.begin(subjects)
        yield recording
    except BaseException as error:
        recording.end(error)
        raise
    recording.end(None)


def _result_of(error: BaseException | None) -> Result:
    if error is None:
        return "succeeded"
    is_interrupt = isinstance(error, KeyboardInterrupt) or getattr(error, "code", None) == "interrupted"
    return "interrupted" if is_interrupt else "failed"


def _attribution_of(entry: HistoryEntry) -> Attribution:
    sources = [f"{name} {value[:12]}" for name, value in (("commit", entry.commit), ("plan", entry.plan)) if value]
    message = ", ".join([f"skyiac {entry.command} by {entry.user} ({entry.login})", *sources])
    why = entry.reason or next(iter(entry.notes), None)
    return Attribution(f"{message}: {why}" if why else message, entry.user, entry.commit)
