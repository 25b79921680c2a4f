"""A model of a front and a cloud, and an executor that can be killed between any two steps."""

import random
from collections import deque
from dataclasses import dataclass, replace

from skyiac.client.service.messages import FrontReport, LoadSample, ReplicaHealth, history_for
from skyiac.lifecycle.service.model import ClusterState, Replica, Rollout, Service
from skyiac.lifecycle.service.reconcile import reconcile
from skyiac.state.service_summary import Template

TICK = 30
FAULTS = ("setup", "hangs in setup", "exits", "never listens")


@dataclass
class Cluster:
    version: int
    place: Template
    fault: str | None
    launched_at: float
    started_at: float
    listens_at: float
    ended: ClusterState | None = None

    def state(self, now):
        if self.ended or now < self.launched_at:
            return self.ended or ClusterState.PENDING
        if now < self.started_at or self.fault == "hangs in setup":
            return ClusterState.SETTING_UP
        return ClusterState.FAILED if self.fault == "setup" else ClusterState.RUNNING

    def passes(self, now):
        return self.state(now) is ClusterState.RUNNING and not self.fault and now >= self.listens_at

    def observed(self, number, now):
        state = self.state(now)
        running_for = now - self.started_at if state is ClusterState.RUNNING else None
        restarts = int((running_for or 0) // 20) if self.fault == "exits" else 0
        return Replica(number, self.version, self.place, state, now >= self.launched_at, restarts, running_for)


class World:
    def __init__(self, spec, seed=0, kills=0.0):
        self.spec, self.random, self.kills = spec, random.Random(seed), kills
        self.now, self.rollout = 1_000_000, Rollout(1)
        self.previous, self.last_version, self.faults = None, 1, {}
        self.clusters, self.used_ids, self.drained = {}, set(), set()
        history = history_for(spec.scaling.upscale_delay, spec.scaling.downscale_delay)
        self.health, self.load = {}, deque(maxlen=int(history // TICK))
        self.is_silent = self.is_cut_off = False
        self.qps, self.sizes, self.rollbacks = 0, [], 0

    def up(self, fault=None, **edits):
        if self.rollout.is_proven:
            self.previous = self.rollout.version, self.spec
        self.last_version += 1
        self.spec, self.faults[self.last_version] = replace(self.spec, **edits), fault
        self._want(self.last_version, is_proven=False, has_previous=bool(self.previous))

    def _want(self, version, **keys):
        self.rollout = replace(self.rollout, version=version, failure=None, failures=0, failed_at=0, **keys)

    def make_front_anew(self):
        self.health, self.drained = {}, set()
        self.load.clear()

    def serving(self):
        active = (number for number, health in self.health.items() if health.traffic == "active")
        return {number for number in active if self._passes(number)}

    def versions(self, numbers=None):
        return {self.clusters[number].version for number in (self.clusters if numbers is None else numbers)}

    def _passes(self, number):
        return number in self.clusters and self.clusters[number].passes(self.now) and not self.is_cut_off

    def run(self, seconds, every=TICK):
        for tick in range(1, seconds // TICK + 1):
            self.tick()
            if tick * TICK % every == 0:
                self.round()

    def settle(self):
        for _ in range(2000):
            self.tick()
            if self.round().is_settled:
                return
        raise AssertionError(f"it did not settle: {self.decide()}")

    def tick(self):
        self.now += TICK
        self.load.append((round(self.qps * TICK), self.qps))
        for number, health in self.health.items():
            passes = self._passes(number)
            is_busy = passes and (health.traffic == "active" or (health.in_flight and self.random.random() < 0.5))
            self.health[number] = ReplicaHealth(
                health.traffic,
                health.traffic_for + TICK,
                passes,
                passes or health.has_been_ready,
                health.unchanged_for + TICK if passes == health.is_ready else 0,
                int(bool(is_busy and self.qps)),
                None if passes else "refused",
            )

    def decide(self):
        replicas = tuple(cluster.observed(number, self.now) for number, cluster in self.clusters.items())
        last = len(self.load) - 1
        load = tuple(LoadSample((last - index) * TICK, TICK, *each) for index, each in enumerate(self.load))
        front = None if self.is_silent else FrontReport("revision", dict(self.health), load)
        return reconcile(Service(self.spec, self.rollout, replicas), front, self.now)

    def round(self):
        changes, before, had_room = self.decide(), self.serving(), self._has_room()
        for _ in self._execute(changes):
            self._check(changes, before, had_room)
            if self.random.random() < self.kills:
                break
        return changes

    def _execute(self, changes):
        if changes.rollout.size != self.rollout.size:
            self.sizes.append((self.now, changes.rollout.size))
        self.rollout = changes.rollout
        yield
        if changes.roll_back:
            (version, self.spec), self.previous = self.previous, None
            self._want(version, is_proven=True, has_previous=False)
            self.rollbacks += 1
        elif not self.is_silent:
            self._push(changes.routes)
        yield
        for addition in changes.add:
            self._add(addition)
            yield
        for number in changes.remove:
            self._begin_removal(number)
            yield
            del self.clusters[number]
            yield

    def _push(self, routes):
        before, self.health = self.health, {}
        for number, traffic in routes.items():
            assert traffic == "draining" or number not in self.drained, "a draining replica was brought back"
            health = before.get(number, ReplicaHealth(traffic, 0, False, False, 0))
            self.health[number] = replace(
                health, traffic=traffic, traffic_for=health.traffic_for * (health.traffic == traffic)
            )
        self.drained |= {number for number, traffic in routes.items() if traffic == "draining"}

    def _add(self, addition):
        assert addition.id not in self.used_ids, "an id was used twice"
        assert addition.id <= self.rollout.last_id
        self.used_ids.add(addition.id)
        launched, started, listens = sorted(self.now + self.random.uniform(0, 240) for _ in range(3))
        version, place = self.rollout.version, self.spec.templates[addition.templates[0]]
        self.clusters[addition.id] = Cluster(version, place, self.faults.get(version), launched, started, listens)
        assert len(self.clusters) <= (self.spec.max_at_once or len(self.clusters))

    def _begin_removal(self, number):
        if self._passes(number) and (health := self.health.get(number)) and not self.is_silent:
            assert health.traffic != "active", "a replica was removed while it took requests"
            assert not health.in_flight or health.traffic_for >= 120, "a request was cut"
        self.clusters[number].ended = ClusterState.DELETING

    def _has_room(self):
        return self.spec.max_at_once is None or len(self.clusters) < self.spec.max_at_once

    def _check(self, changes, before, had_room):
        floor = len(before) if changes.roll_back else min(len(before), changes.target)
        assert len(self.serving()) >= floor - (not had_room), "ready capacity fell"
