"""The resource for a cluster's agents, on whatever nodes its target created."""

from collections.abc import Mapping, Set
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic import BaseModel, Field

from skyiac.client import install
from skyiac.client.agent import AgentInfo, Bind, Device, NodeSettings, Settings
from skyiac.compiler.container import Container
from skyiac.compiler.plan import AutostopPlan, GroupPlan, HookPlan, IdleScripts, Location
from skyiac.errors import SkyiacError
from skyiac.provider.resource import RenewedOutputs, Resource
from skyiac.provider.restored import restore_queue
from skyiac.remote.node import Node
from skyiac.remote.transport import UnreachableError
from skyiac.runtime.group.hosts import SYSTEM_HOSTS, private_hosts

_NODES_AT_ONCE = 16


class MachineSetup(BaseModel):
    """Settings for a node that is a machine, or a directory on one. Its agent starts when the machine boots."""

    may_sudo: bool = False
    """Whether skyiac may use sudo, which it does only on a machine that it created."""
    check: list[str] = Field(default_factory=list)
    """A command that must pass before any job's script runs."""
    container: Container | None = None


class NodeSetup(BaseModel):
    """`client.agent.NodeSettings`, as a target hands it over."""

    cpus: float | None = None
    memory_gib: float | None = None
    devices: list[Device] | None = None
    env: dict[str, str] = Field(default_factory=dict)
    inherit_env: bool = False
    binds: dict[str, Bind] = Field(default_factory=dict)
    installs_tools: bool = False
    machine: MachineSetup | None = None


class PoolSetup(BaseModel):
    nodes: list[int]
    max_nodes: int
    awaits_files: bool
    """Whether a new worker gets no job until the `Job` resource has admitted it."""


class OnNodes(BaseModel):
    head: dict[str, Any]
    workers: list[dict[str, Any]] = Field(default_factory=list)
    settings: list[NodeSetup]

    @property
    def nodes(self) -> list[Node]:
        return [Node.from_json(node) for node in (self.head, *self.workers)]


class AgentInputs(OnNodes):
    cluster: str
    location: Location
    code: str
    """The zipapp's digest, so that a newer skyiac upgrades the agent."""
    port: int | None = None
    autostop: AutostopPlan | None = None
    idle_scripts: IdleScripts | None = None
    hooks: list[HookPlan] | None = None
    pool: PoolSetup | None = None
    group: GroupPlan | None = None


class AgentOutputs(RenewedOutputs):
    database: str
    pid: int | None = None
    has_run_jobs: bool = False
    unfinished_jobs: int = 0
    last_rest_at: float | None = None
    """When autostop last fired, among the times after which the cluster was started again."""


class Agent(Resource[AgentInputs, AgentOutputs]):
    inputs = AgentInputs
    outputs = AgentOutputs

    def create(self, inputs: AgentInputs, *, renews_keys: bool = False) -> AgentOutputs:
        self.context.report("starting the agent")
        with ThreadPoolExecutor(_NODES_AT_ONCE) as pool:
            list(pool.map(self._prepare_machine, inputs.nodes, (setup.machine for setup in inputs.settings)))
        nodes = [_settings_of(*each, inputs.group) for each in zip(inputs.nodes, inputs.settings, strict=True)]
        idle = inputs.idle_scripts.to_json() | inputs.model_dump(include={"autostop"}) if inputs.idle_scripts else None
        place, hooks = inputs.location.model_dump(), [hook.to_json() for hook in inputs.hooks or ()]
        settings = Settings(inputs.cluster, **place, nodes=nodes, port=inputs.port, idle=idle, hooks=hooks)
        settings = replace(settings, pool=inputs.pool.model_dump() if inputs.pool else None)
        settings = replace(settings, group=inputs.group.to_json() if inputs.group else None)
        restore_queue(inputs.nodes[0], self.context)
        return _describe((install.install_with_new_keys if renews_keys else install.install)(inputs.nodes, settings))

    def update(self, old: AgentInputs, outputs: AgentOutputs, new: AgentInputs) -> AgentOutputs:
        if old.location.cloud != new.location.cloud:
            # The engine deletes another cloud's nodes last, and their jobs must not run beside the new nodes' own.
            with suppress(SkyiacError):  # Those that are off may have given their addresses to others.
                install.uninstall(old.nodes)
        return self.create(new, renews_keys=outputs.needs_new_keys)

    def after_rotation(self, inputs: AgentInputs, outputs: AgentOutputs) -> AgentOutputs:
        # With a new SSH key too: this output then changes with the nodes' addresses, which ends cached connections.
        has_keys = bool(inputs.workers or inputs.nodes[0].address.get("private_key"))
        return outputs.model_copy(update={"needs_new_keys": has_keys})

    def read(self, inputs: AgentInputs, outputs: AgentOutputs) -> AgentOutputs | None:
        try:
            found = install.probe(inputs.nodes[0])
        except UnreachableError as error:
            return outputs.model_copy(
                update={"fault": f"the head is unreachable: {error.message}", "has_run_jobs": True}
            )
        if found is None or found.database_id != outputs.database:
            return None
        numbers = inputs.pool.nodes if inputs.pool else range(len(inputs.nodes))
        # An update that was killed leaves no trace in the state.
        has_others = found.pid is not None and list(found.node_numbers) != list(numbers)
        fault = fault_of(found) or ("it has other nodes than its plan" if has_others else None)
        return _describe(found).model_copy(update={"fault": fault, "needs_new_keys": outputs.needs_new_keys})

    def delete(self, inputs: AgentInputs, outputs: AgentOutputs | None) -> None:
        if inputs.hooks:
            self._run_down_hooks(inputs)
        # The nodes go next, and the target must end whatever runs on a node that it deletes.
        with suppress(UnreachableError):
            for problem in install.uninstall(inputs.nodes):
                self.context.notify(problem)

    def outputs_changed_by(self, changed_inputs: Set[str]) -> Set[str]:
        return {"database"} if "head" in changed_inputs else frozenset()

    def preview_outputs(
        self, outputs: AgentOutputs, old: Mapping[str, Any], new: Mapping[str, Any]
    ) -> Mapping[str, object]:
        """Keep the database in a preview if only the head's address changes."""
        is_same = isinstance(new["head"], dict) and new["head"]["incarnation"] == old["head"]["incarnation"]
        return {"database": outputs.database} if is_same else {}

    def _run_down_hooks(self, inputs: AgentInputs) -> None:
        if has_hooks := any("down" in hook.events for hook in inputs.hooks or ()):
            self.context.report("running hooks")
        try:
            problems = install.before_down(inputs.nodes)
        except SkyiacError as error:
            unless = ", unless autodown ran them" if inputs.autostop and inputs.autostop.down else ""
            problems = [f"the `down` hooks did not run{unless}: {error.message}"] if has_hooks else []
        for problem in problems:
            self.context.notify(problem)

    def _prepare_machine(self, node: Node, machine: MachineSetup | None) -> None:
        if machine is None:
            return
        install.ship(node)
        arguments = machine.model_dump(mode="json")
        if not install.call(node, "machine.main:prepare", agent_dir=node.agent_dir, python=node.python, **arguments):
            why = "it allows you neither a lingering systemd service nor cron"
            self.context.notify(f"after a reboot of {node.ip}, its jobs wait for the next `skyiac up`: {why}")


def _settings_of(node: Node, setup: NodeSetup, group: GroupPlan | None) -> NodeSettings:
    settings = NodeSettings(**{key: value for key, value in setup if key != "machine"})
    # A container gets a copy of the machine's file, and would miss each later change.
    if group and group.is_connected and (group.shares_host or (setup.machine and setup.machine.container)):
        return replace(settings, binds={**settings.binds, SYSTEM_HOSTS: Bind(private_hosts(node.agent_dir))})
    return settings


def _describe(info: AgentInfo) -> AgentOutputs:
    return AgentOutputs(
        database=info.database_id,
        pid=info.pid,
        has_run_jobs=info.ever_started,
        unfinished_jobs=info.unfinished_jobs,
        last_rest_at=info.last_autostop and info.last_autostop.at,
    )


def fault_of(info: AgentInfo) -> str | None:
    if info.autostop:
        return "it was idle, and stopped itself"
    if info.offline:  # That is for its target to report.
        return None
    if info.pid is None:
        return "the agent is not running"
    absent = [node.ip for node in info.nodes if not node.joined]
    return f"no agent answers on {', '.join(absent)}" if absent else None
