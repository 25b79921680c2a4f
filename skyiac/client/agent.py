"""The settings that an agent is installed with, and the status that it reports."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from skyiac.client.jobs import JobStatus
from skyiac.client.pool_load import PoolLoad
from skyiac.client.status_report import StatusReport


@dataclass(frozen=True)
class Device:
    name: str
    """The accelerator's name in the registry, such as `H100`."""
    id: str
    """Its index or UUID, as `CUDA_VISIBLE_DEVICES` takes it."""


@dataclass(frozen=True)
class Hardware:
    cpus: float
    memory_gib: float
    devices: tuple[Device, ...]

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Hardware":
        return cls(data["cpus"], data["memory_gib"], tuple(Device(*device) for device in data["devices"]))


@dataclass(frozen=True)
class Bind:
    source: str
    """A directory or file on the node, absolute."""
    read_only: bool = False


@dataclass(frozen=True)
class NodeSettings:
    """The resources that one node offers, and its jobs' environment. Hardware that is None is detected on the node."""

    cpus: float | None = None
    memory_gib: float | None = None
    devices: Sequence[Device] | None = None
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The base environment of jobs, over `HOME`, `USER`, `LOGNAME`, `SHELL` and a system `PATH`."""
    inherit_env: bool = False
    """Whether jobs also get the environment that the agent was started in, as they should in a container."""
    binds: Mapping[str, Bind] = field(default_factory=dict)
    """Bind mounts, by the absolute path at which jobs see each. They need bubblewrap on the node."""
    installs_tools: bool = False
    """Whether tools that jobs assume, such as uv and conda, are installed on first use. Only on a node of our own."""


@dataclass(frozen=True)
class Settings:
    cluster: str
    cloud: str
    region: str | None = None
    zone: str | None = None
    nodes: Sequence[NodeSettings] = ()
    """Each node's settings, by rank. A node with no entry gets the defaults."""
    port: int | None = None
    """The port on which the head listens for workers. None picks a free one from 20000 to 29999."""
    lease: float = 30
    """Seconds for which a worker's jobs keep running without contact with the head."""
    backoff: float = 2
    """Seconds before a job's second attempt. It doubles with each further one, five times at most."""
    log_limit: int = 128 << 20
    """Bytes kept of each rank's output in each attempt."""
    idle: Mapping[str, Any] | None = None
    """A plan's `autostop`, and the fields of its `idle_scripts`."""
    hooks: Sequence[Mapping[str, Any]] = ()
    """A plan's `hooks`."""
    pool: Mapping[str, Any] | None = None
    """The `nodes` and `max_nodes` of a plan's pool, and whether a new worker `awaits_files`."""
    group: Mapping[str, Any] | None = None
    """A plan's `group`."""


@dataclass(frozen=True)
class NodeInfo:
    ip: str
    hardware: Hardware
    joined: bool


@dataclass(frozen=True)
class Offline:
    """Why a cluster's nodes are not running, while its queue can be used all the same."""

    reason: str
    is_pending: bool
    """Whether they will start with nobody's help."""


@dataclass(frozen=True)
class AgentInfo:
    pid: int | None
    """The pid of the head's agent, or None if it is installed but not running."""
    version: str
    digest: str
    database_id: str
    """A random id that is created with the database. If it changes, the queue was lost."""
    nodes: tuple[NodeInfo, ...]
    jobs: Mapping[JobStatus, int]
    ever_started: bool
    """Whether any job has started, in which case the nodes may hold results."""
    autostop: StatusReport | None = None
    """The status report with which autostop fired. None unless it has."""
    last_autostop: StatusReport | None = None
    """The status report of the previous autostop, from which the cluster has been resumed."""
    is_autostop_deferred: bool = False
    """Whether a client holds autostop off, such as an `up` that has yet to fetch a log."""
    pool: PoolLoad | None = None
    """The load of a pool whose agent is running."""
    position: Sequence[int] | None = None
    """Differs after any change of the queue. None unless the agent runs, and can be backed up."""
    offline: Offline | None = None

    @property
    def node_numbers(self) -> Sequence[int]:
        """The number by which jobs name each node, by rank. They differ once a pool has removed a worker."""
        return (0, *(worker.number for worker in self.pool.workers)) if self.pool else range(len(self.nodes))

    @property
    def takes_requests(self) -> bool:
        return self.pid is not None or (self.offline is not None and self.autostop is None)

    @property
    def unfinished_jobs(self) -> int:
        return sum(count for status, count in self.jobs.items() if not status.is_final)

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "AgentInfo":
        return cls(
            pid=data["pid"],
            version=data["version"],
            digest=data["digest"],
            database_id=data["database_id"],
            nodes=tuple(NodeInfo(node["ip"], Hardware.from_json(node), node["joined"]) for node in data["nodes"]),
            jobs={JobStatus(status): count for status, count in data["jobs"].items()},
            ever_started=data["ever_started"],
            autostop=StatusReport.from_json(data["rest"]) if data.get("rest") else None,
            last_autostop=StatusReport.from_json(data["last_rest"]) if data.get("last_rest") else None,
            is_autostop_deferred=data.get("is_kept_awake", False),
            pool=PoolLoad.from_json(data["pool"]) if data.get("pool") else None,
            position=data.get("position"),
            offline=Offline(**data["offline"]) if data.get("offline") else None,
        )
