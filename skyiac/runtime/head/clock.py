"""The clock for backoffs and time limits."""

from __future__ import annotations

import time

from skyiac.runtime.directory import read_text
from skyiac.runtime.head.store import Store
from skyiac.runtime.loop import clock


class SteadyClock:
    """A clock that is set from the machine's once in each boot, and then never jumps, even if the agent restarts."""

    def __init__(self, store: Store) -> None:
        boot = read_text("/proc/sys/kernel/random/boot_id")
        if boot is None or store.facts.get("clock", {}).get("boot") != boot:
            store.set_fact("clock", {"boot": boot, "offset": time.time() - clock()})
        self._offset: float = store.facts["clock"]["offset"]

    def now(self) -> float:
        return clock() + self._offset
