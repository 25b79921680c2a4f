"""Helpers for tests of the launch queue."""

import signal
from contextlib import contextmanager

from tests.support.states import edit_stack


def end_backoff(skyiac, cluster):
    def edit(record, _):
        record["tried_at"] = record["queued"]["tried_at"] = 0

    edit_stack(skyiac, cluster, edit)


@contextmanager
def paused_while_pending(skyiac, cluster):
    """Yields a `wait` and a `logs` that have seen the cluster pending, and look again only after the block."""
    commands = [skyiac.start(name, cluster) for name in ("wait", "logs")]
    try:
        for command in commands:
            assert any("waits in the launch queue" in line for line in command.stderr)
            command.send_signal(signal.SIGSTOP)
        yield commands
    finally:
        for command in commands:
            command.send_signal(signal.SIGCONT)
