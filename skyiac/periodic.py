"""Repeats work in the background, such as the renewal of a lease."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress


@contextmanager
def every(
    seconds: float, work: Callable[[], object], *, ignoring: type[Exception], join: bool = False
) -> Iterator[None]:
    """Calls `work` from a thread after each `seconds`, until the block ends. `join` then waits for a call under way."""
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(seconds):
            with suppress(ignoring):
                work()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        if join:
            thread.join()
