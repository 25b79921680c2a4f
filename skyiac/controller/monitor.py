"""Reconciles the one cluster whose job an `up` is following, as `watch` would."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from skyiac.client.client import Client
from skyiac.client.recovering import RecoveringClient
from skyiac.controller.report import Report
from skyiac.controller.rounds import reconcile
from skyiac.deploy.clusters.connection import connection_of
from skyiac.engine.process import Interrupt
from skyiac.errors import SkyiacError
from skyiac.lifecycle.actions import Health
from skyiac.remote.node import Node
from skyiac.state.context import Event
from skyiac.state.state import StackState
from skyiac.state.store import Store
from skyiac.tokens import JOB

_INTERVAL_SECONDS = 15
_WAITING_INTERVAL_SECONDS = 3


class QueueReplacedError(SkyiacError):
    """The task's job is in another queue now: the head was replaced, or the pipeline has moved on."""

    def __init__(self) -> None:
        super().__init__("queue-replaced", "the cluster has a new queue")


class InactiveError(SkyiacError):
    """The cluster is stopped or gone, and is meant to be."""


class ClusterMonitor:
    """It has a thread of its own, since a lost worker does not interrupt whoever reads the head's log."""

    def __init__(self, store: Store, state: StackState) -> None:
        self._store = Store(store.backend, replace(store.context, interrupt=Interrupt()))
        self._state = state
        self._one_at_a_time = threading.Lock()
        self._done = threading.Event()
        self._last_report: Report | None = None

    @contextmanager
    def running(self) -> Iterator[Client]:
        """Yields a client that waits for the head to be recovered, wherever that then is."""
        head = connection_of(self._store, self._state).nodes[0]
        thread = threading.Thread(target=self._loop, daemon=True)
        thread.start()
        try:
            with RecoveringClient(head, self._state.id.name, self.await_head) as client:
                yield client
        except KeyboardInterrupt:
            self._store.context.interrupt.fire()
            raise
        except SkyiacError as error:
            if error.code == "interrupted":
                self._store.context.interrupt.fire()
            raise
        finally:
            self._done.set()
            thread.join()

    def await_head(self) -> Node:
        """Returns once the head answers, with the queue that it had."""
        while (report := self._reconcile()).health is not Health.OK:
            self._store.context.interrupt.check()
            if report.health is Health.INACTIVE:
                raise InactiveError("cluster-at-rest", f"{self._state.id} runs no more: {report.text}")
            if report.health is Health.STUCK:
                raise SkyiacError("cannot-recover", f"{self._state.id} cannot go on: {report.text}")
            if self._done.wait(_WAITING_INTERVAL_SECONDS):
                raise SkyiacError("interrupted", "interrupted")
        latest = self._store.last_seen(self._state.id)
        if self._has_other_queue(latest):
            raise QueueReplacedError
        return connection_of(self._store, latest).nodes[0]

    def await_other_queue(self) -> None:
        """Ends only by one of this module's errors. The queue's other jobs may finish first."""
        while self.await_head():
            self._done.wait(_WAITING_INTERVAL_SECONDS)

    def _loop(self) -> None:
        while not self._done.wait(_INTERVAL_SECONDS):
            self._reconcile()

    def _reconcile(self) -> Report:
        with self._one_at_a_time:
            name = self._state.id.name
            try:
                state = self._store.read(self._state.id)
                if self._has_other_queue(state):
                    return Report(name, Health.OK)  # It must not be removed before its log is followed.
                reports = [Report(name, Health.INACTIVE, "it was deleted")]
                reconcile(self._store, [state] if state.exists else [], reports.append)
                report = reports[-1]
            except SkyiacError as error:
                report = Report(name, Health.FAILED, error.message)
            is_news = report.health is not Health.INACTIVE and report.is_news_after(self._last_report)
            if is_news and not self._done.is_set():
                self._store.context.on_event(Event("note", name, message=report.text))
            self._last_report = report
            return report

    def _has_other_queue(self, latest: StackState) -> bool:
        followed, now = (each.inputs_of(JOB).get("database") for each in (self._state, latest))
        return latest.is_complete and now not in (None, followed)
