"""Keeps track of one replica's health."""

from __future__ import annotations

import ssl
import threading
from contextlib import closing
from typing import Callable

from skyiac.runtime.loop import clock
from skyiac.runtime.service import probes
from skyiac.runtime.service.probes import Checker, Unhealthy
from skyiac.runtime.wire import Message

_CHECK_INTERVAL = 0.4
"""With `CHECK_TIMEOUT` and Caddy's `REFRESH`, this stays below the 2 s after which a dead replica gets no traffic."""
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 1
"""The seconds between the probes of a replica that is not ready."""


class Monitor:
    """A replica is ready from a probe that passes until a probe or a check that fails.

    Each has a thread, since a probe may take long. `before` is an earlier monitor's `describe`.
    """

    def __init__(
        self, route: Message, context: ssl.SSLContext | None, before: Message | None, on_change: Callable[[], object]
    ) -> None:
        now, before = clock(), before or {}
        self.route = route
        self.context = context
        self.ip: str | None = None
        """Where requests can be sent. None until this monitor has seen it ready, whatever an earlier one saw."""
        self._is_ready: bool = before.get("is_ready", False)
        self._has_been_ready: bool = before.get("has_been_ready", False)
        self._problem: str | None = before.get("problem")
        self._changed_at: float = now - before.get("unchanged_for", 0)
        self._traffic_at: float = now - (before["traffic_for"] if before.get("traffic") == route["traffic"] else 0)
        self._on_change = on_change
        self._failed_at = now
        self._is_stopped = False
        self._changed = threading.Condition()
        for target in (self._keep_probing, self._keep_checking):
            threading.Thread(target=target, daemon=True).start()

    def update(self, route: Message) -> None:
        """Take a route to the same address."""
        with self._changed:
            if route["traffic"] != self.route["traffic"]:
                self._traffic_at = clock()
            self.route = route
            self._changed.notify_all()

    def stop(self) -> None:
        with self._changed:
            self._is_stopped = True
            self._changed.notify_all()

    def describe(self) -> Message:
        with self._changed:
            return {
                "traffic": self.route["traffic"],
                "traffic_for": clock() - self._traffic_at,
                "is_ready": self._is_ready,
                "has_been_ready": self._has_been_ready,
                "unchanged_for": clock() - self._changed_at,
                "problem": self._problem,
            }

    def _keep_probing(self) -> None:
        pause = _FIRST_PAUSE
        while not self._is_stopped:
            request, began = self.route["probe"], clock()
            try:
                ip = probes.probe(self.route["address"], self.context, request)
            except Unhealthy as failure:
                self._record(None, str(failure))
                self._wait(min(pause, request["interval"]), lambda: False)
                pause = min(pause * 2, _LONGEST_PAUSE)
                continue
            pause = _FIRST_PAUSE
            with self._changed:
                if began >= self._failed_at:  # Otherwise the server that answered may be gone.
                    self._record(ip, None)
            self._wait(request["interval"], lambda: self.ip is None or self.route["probe"] != request)  # noqa: B023

    def _keep_checking(self) -> None:
        with closing(Checker(self.route["address"], self.context)) as checker:
            while not self._is_stopped:
                try:
                    if ip := self.ip:
                        checker.check(ip)
                    else:
                        checker.close()
                except Unhealthy as failure:
                    self._record(None, str(failure))
                self._wait(_CHECK_INTERVAL, lambda: False)

    def _wait(self, seconds: float, is_due: Callable[[], bool]) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._is_stopped or is_due(), min(seconds, threading.TIMEOUT_MAX))

    def _record(self, ip: str | None, problem: str | None) -> None:
        with self._changed:
            if self._is_stopped:
                return
            is_ready, is_news = ip is not None, (ip is not None, problem) != (self._is_ready, self._problem)
            if is_ready != self._is_ready:
                self._changed_at = clock()
            if not is_ready:
                self._failed_at = clock()
            self.ip, self._is_ready, self._problem = ip, is_ready, problem
            self._has_been_ready |= is_ready
            self._changed.notify_all()
        if is_news:
            print(f"replica {self.route['id']} is " + (f"not ready: {problem}" if problem else "ready"), flush=True)
            self._on_change()
