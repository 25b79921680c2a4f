"""A pool: a parent that changes the number of its cluster's nodes. Recovery and shutdown are the cluster's own."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from skyiac.client.agent import AgentInfo
from skyiac.client.pool_load import PoolLoad, WorkerLoad
from skyiac.lifecycle.actions import Action, Health, Launch, Resize, Wait
from skyiac.lifecycle.backoff import left_after
from skyiac.lifecycle.decide import decide
from skyiac.lifecycle.observation import Nodes, Observation, is_serving
from skyiac.lifecycle.phase import Phase, Up
from skyiac.state.plan_summary import PlanSummary, PoolSummary
from skyiac.state.resize import ResizeRecord
from skyiac.text import plural

_LONGEST_STALL_SECONDS = 3600


def reconcile(pool: PoolSummary, plan: PlanSummary, phase: Phase, observation: Observation, now: float) -> Action:
    action, agent = decide(plan, phase, observation, now), observation.agent
    if isinstance(action, Launch) and isinstance(observation.nodes, Nodes):
        action = _without_spare_workers(pool, action, observation.nodes)
    if not (isinstance(phase, Up) and isinstance(agent, AgentInfo) and is_serving(agent) and (load := agent.pool)):
        return action
    last = phase.resize or ResizeRecord()
    if last.run:
        return Resize(ready_among(pool.nodes, load), "its last resize did not finish", is_repair=True)
    if action != Wait() and not isinstance(action, Launch):
        return action
    if isinstance(action, Launch):
        return _without_lost_workers(pool, load, agent) or action
    if not (resize := _shrink(pool, load) or _grow(pool, load, last.failures * last.was_growing)):
        return action
    is_failure_relevant = last.failures and (len(resize.nodes) > len(pool.nodes)) == last.was_growing
    if is_failure_relevant and (left := left_after(last.failures, last.failed_at, now)):
        return Wait(Health.OK, f"{resize.reason}, but the last attempt failed: {last.problem}", retry_in=left)
    return resize


def ready_among(nodes: Sequence[int], load: PoolLoad) -> tuple[int, ...]:
    """Returns the nodes that can take jobs, of those that an unfinished resize was to end with."""
    ready = {0, *(worker.number for worker in load.workers if worker.is_admitted)}
    return tuple(number for number in nodes if number in ready)


def _grow(pool: PoolSummary, load: PoolLoad, failures: int) -> Resize | None:
    missing = min(load.missing_nodes, pool.max_nodes - len(pool.nodes))
    if missing < 1 or load.waiting_seconds < pool.upscale_delay:
        return None
    count = math.ceil(missing / (1 << min(failures, 16)))  # There may be room for fewer.
    unused = [number for number in range(pool.max_nodes) if number not in pool.nodes]
    skipped = 0 if pool.shrinks_from_end else failures % len(unused)  # A number may stand for a host that is taken.
    added = (unused[skipped:] + unused[:skipped])[:count]
    reason = f"waiting jobs need {plural(missing, 'more worker')}"
    # A job that is wider than the pool keeps it up, and so may hold for ever the room that a launch ahead waits for.
    is_stalled = load.widest_waiting > len(pool.nodes) and load.waiting_seconds >= _LONGEST_STALL_SECONDS
    return Resize(tuple(sorted((*pool.nodes, *added))), reason, takes_turn=not is_stalled)


def _shrink(pool: PoolSummary, load: PoolLoad) -> Resize | None:
    def is_due(worker: WorkerLoad) -> bool:
        if worker.idle_seconds is None:
            return False
        # While a job waits, an idle worker is reserved for it, or is about to get it.
        return worker.is_broken or (worker.idle_seconds >= pool.downscale_delay and not load.widest_waiting)

    if not (leaving := _removable(pool, sorted(filter(is_due, load.workers), key=lambda each: each.is_broken))):
        return None
    what = "cannot take jobs" if all(worker.is_broken for worker in leaving) else "had no job"
    return _without(pool, leaving, f"{plural(len(leaving), 'worker')} {what}")


def _without_lost_workers(pool: PoolSummary, load: PoolLoad, agent: AgentInfo) -> Action | None:
    """Gives up lost workers that the pool can do without. To launch them might move the whole cluster."""
    absent = [worker for worker, node in zip(load.workers, agent.nodes[1:], strict=True) if not node.joined]
    if not absent or len(_removable(pool, absent)) < len(absent):
        return None
    if any(worker.idle_seconds is None for worker in absent):
        return Wait(Health.WAITING, "a worker was lost, and is removed once its jobs are back in the queue")
    return _without(pool, absent, f"it lost {plural(len(absent), 'worker')}")


def _without_spare_workers(pool: PoolSummary, launch: Launch, nodes: Nodes) -> Launch:
    """Leaves out the workers that are down, as far as the bounds allow. The pool grows again if jobs need them."""
    down = [WorkerLoad(number) for number in pool.nodes if number and nodes.is_worker_down(number)]
    leaving = _removable(pool, down)
    return replace(launch, nodes=_without(pool, leaving, launch.reason).nodes) if leaving else launch


def _removable(pool: PoolSummary, candidates: list[WorkerLoad]) -> list[WorkerLoad]:
    """Returns those of `candidates` that the bounds and the target allow to go, taken from the end."""
    by_number = {worker.number: worker for worker in candidates}

    def from_the_end() -> Iterator[WorkerLoad]:
        for number in reversed(pool.nodes):
            if number not in by_number:
                return
            yield by_number[number]

    allowed = list(from_the_end() if pool.shrinks_from_end else reversed(candidates))
    return allowed[: max(len(pool.nodes) - pool.min_nodes, 0)]


def _without(pool: PoolSummary, leaving: list[WorkerLoad], reason: str) -> Resize:
    numbers = {worker.number for worker in leaving}
    return Resize(tuple(number for number in pool.nodes if number not in numbers), reason)
