"""Plays jobs through the real scheduler on a simulated clock."""

from dataclasses import dataclass, field

from skyiac.runtime.scheduler.decide import decide
from skyiac.runtime.scheduler.resources import WHOLE, Capacity, Demand
from skyiac.runtime.scheduler.snapshot import RunningJob, Snapshot, job_id_of, queue_position


def node(cpus=8, gpus=0, memory=64, kind="H100"):
    return Capacity(cpus * WHOLE, memory, (WHOLE,) * gpus, (kind,) * gpus)


@dataclass
class SimulatedJob:
    demand: Demand
    seconds: float
    """How long it really takes. An evicted job starts over, unless the simulation has checkpoints."""
    arrival: float = 0
    priority: float = 500
    starts: list = field(default_factory=list)
    end: float | None = None


class Simulation:
    def __init__(self, nodes, jobs, *, grace=0, checkpoint_every=None, policy=decide):
        """`jobs` are in order of arrival."""
        self.snapshot = Snapshot(nodes)
        self.jobs = dict(enumerate(jobs, 1))
        self.now = 0
        self._arrivals = list(self.jobs)[::-1]
        self._left = {job_id: job.seconds for job_id, job in self.jobs.items()}
        self._ends = {}
        self._grace, self._checkpoint_every, self._policy = grace, checkpoint_every, policy

    def run(self, observe=lambda snapshot, now, decisions: None):
        while self._arrivals or self._ends:
            arrival = [self.jobs[self._arrivals[-1]].arrival] if self._arrivals else []
            self.now = min([*arrival, *self._ends.values()])
            for job_id in [job_id for job_id, end in self._ends.items() if end <= self.now]:
                self._end(job_id)
            while self._arrivals and self.jobs[self._arrivals[-1]].arrival <= self.now:
                self._enqueue(self._arrivals.pop())
            decisions = self._policy(self.snapshot, self.now)
            observe(self.snapshot, self.now, decisions)
            for job_id in decisions.evictions:
                self._evict(job_id)
            for running in decisions.starts:
                self._start(running)
        return self

    def _enqueue(self, job_id):
        job = self.jobs[job_id]
        self.snapshot.enqueue(queue_position(job.priority, job_id), job.demand)

    def _start(self, running: RunningJob):
        job_id = job_id_of(running.position)
        assert self.snapshot.dequeue(running.position, running.demand)
        self.snapshot.set_running(running)
        self.jobs[job_id].starts.append(self.now)
        self._ends[job_id] = self.now + self._left[job_id]

    def _evict(self, job_id):
        self.snapshot.set_running(self.snapshot.running[job_id]._replace(stopping=True))
        self._ends[job_id] = self.now + self._grace
        if self._checkpoint_every:
            ran = self.now - self.jobs[job_id].starts[-1]
            self._left[job_id] -= ran - ran % self._checkpoint_every

    def _end(self, job_id):
        del self._ends[job_id]
        was_evicted = self.snapshot.running[job_id].stopping
        self.snapshot.remove_running(job_id)
        if was_evicted:
            self._enqueue(job_id)
        else:
            self.jobs[job_id].end = self.now
