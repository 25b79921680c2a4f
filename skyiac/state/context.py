"""The context of an operation: who runs it and where, who hears of its progress, and what interrupts it."""

import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Literal, TypeVar

from skyiac.engine.attribution import Attribution
from skyiac.engine.process import Interrupt
from skyiac.state.actor import Actor, current_actor
from skyiac.state.backend import StackId

Item = TypeVar("Item")
Result = TypeVar("Result")

_MAX_PARALLEL_STACKS = 8  # Each costs an engine and a plugin: some 200 MB.


@dataclass(frozen=True)
class Event:
    """Progress of an operation. Listeners are called from the threads that run the engine."""

    kind: Literal["started", "status", "done", "failed", "warning", "note"]
    stack: str
    resource: str | None = None
    type: str | None = None
    op: Literal["create", "update", "replace", "delete"] | None = None
    message: str | None = None


@dataclass(frozen=True)
class OperationContext:
    directory: Path = field(default_factory=Path.cwd)
    on_event: Callable[[Event], None] = lambda event: None
    interrupt: Interrupt = field(default_factory=Interrupt)
    is_controller: bool = False
    """Whether it is a controller's. A user's command waits for its locks, where it would fail on another's."""
    has_next_round: bool = False
    """Whether it is a round of a loop, for whose next round an autodown may wait."""
    actor: Actor = field(default_factory=current_actor)
    reason: str | None = None
    """Why the user makes a change, for the history."""
    on_update: Callable[[StackId], Attribution] | None = None
    """Set while the history records the operation."""

    def begin_update(self, stack: StackId) -> Attribution:
        """Called before each run of the engine that changes a stack. Outside the history, those only keep its notes."""
        if self.on_update:
            return self.on_update(stack)
        return Attribution(f"skyiac bookkeeping ({self.actor.login})", self.actor.user)

    def in_parallel(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Returns the result of `work` for each item. It finishes all of them before it raises the first failure."""
        if len(items) < 2:
            return [work(item) for item in items]
        from concurrent.futures import ThreadPoolExecutor, wait  # With `logging`, too slow for the quick commands.

        with ThreadPoolExecutor(_MAX_PARALLEL_STACKS) as pool:
            futures = [pool.submit(work, item) for item in items]
            while not all(future.done() for future in futures):
                try:
                    wait(futures)
                except KeyboardInterrupt:
                    self.interrupt.fire()
        return [future.result() for future in futures]

    def in_parallel_lazily(self, work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """As `in_parallel`, but takes each item only when a thread is free, and returns the results in any order."""
        remaining, one_at_a_time = iter(items), threading.Lock()

        def take() -> list[Item]:
            with one_at_a_time:
                return list(islice(remaining, 1))

        def work_through(_: int) -> list[Result]:
            return [work(item) for (item,) in iter(take, [])]

        return [each for some in self.in_parallel(work_through, range(_MAX_PARALLEL_STACKS)) for each in some]
