"""The components, built from plans. They decide nothing."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

import pulumi

from skyiac.client import zipapp
from skyiac.compiler.plan import JobPlan, Plan, Sources, VolumePlan
from skyiac.components.buckets import Buckets
from skyiac.components.record import Guard, declare_record
from skyiac.components.resources import PluginResource
from skyiac.components.targets import Json, Machines, ResourceOwner, resources_for
from skyiac.tokens import AGENT, CLUSTER, JOB, VOLUME

_FIRST_JOB_KEYS = {
    "setup", "run", "envs", "secrets", "cpus", "memory_gib", "accelerator", "accelerator_count", "num_nodes",
    "priority", "preemptible", "max_runtime", "grace", "max_restarts", "recover_on_exit_codes",
}  # fmt: skip
"""The keys that every stored job has, even with their defaults."""


@dataclass(frozen=True)
class Wiring:
    """What a cluster needs beside its plan: values that are secret, not known yet, or true of one run only."""

    label: str
    secrets: Mapping[str, pulumi.Input[str]] = field(default_factory=dict, repr=False)
    envs: Mapping[str, pulumi.Input[str]] = field(default_factory=dict)
    """Envs that override the plan's."""
    volumes: Mapping[str, pulumi.Input[Json]] = field(default_factory=dict)
    """The handles of the mounted volumes, by physical name."""
    reruns: int = 0
    """The number of reruns. A higher number submits the same job again."""
    replace_job: bool = False
    retries_setup: bool = True
    resumes_pipeline: bool = False
    skips_setup: bool = False
    digests: Mapping[str, str] = field(default_factory=dict)
    """The digests of the sources whose previewed files are newer than the plan says."""
    yaml: str = ""
    """The task, for display in the queue."""
    group_label: str | None = None
    in_program: bool = False
    """Whether the stack is a user's own. The cluster then has a record of its own, and no command guards it."""
    allow_loss: bool = False


class PlannedCluster(pulumi.ComponentResource):
    head_ip: pulumi.Output[str]
    endpoints: pulumi.Output[Mapping[str, str]]
    """`host:port`, for each of the task's ports."""
    job_ids: pulumi.Output[list[int]]
    """The task's own jobs in the cluster's queue: one, several for a pipeline, or none."""
    hourly_cost: pulumi.Output[float | None]
    connection: pulumi.Output[Mapping[str, Any]]
    """A secret that `skyiac.connect` takes, to reach the cluster's queue."""

    def __init__(self, name: str, plan: Plan, wiring: Wiring, opts: pulumi.ResourceOptions | None = None) -> None:
        buckets, guard = Buckets(), Guard(plan, allow_loss=wiring.allow_loss)
        in_order = pulumi.ResourceOptions(transformations=[buckets.add_dependency, guard.transform])
        super().__init__(CLUSTER, name, None, pulumi.ResourceOptions.merge(opts, in_order))
        owner = ResourceOwner(name, wiring.label, self, wiring.secrets, wiring.group_label)
        with guard.around(owner) if wiring.in_program else nullcontext():
            target = resources_for(plan.placement.cloud)
            if sources := plan.sources:
                secrets = {name: wiring.secrets[name] for name in sources.secrets}
                variables = {**_envs_of(sources, wiring), **secrets}
                buckets.declare(sources, owner, variables, target.buckets(plan, owner), target.shared_hosts(plan))
            machines = target.machines(plan, owner, wiring.volumes)
            agent = _agent(plan, owner, machines)
            self.job_ids = pulumi.Output.from_input([])
            if plan.has_job:
                job = _job(plan, owner, machines, agent, wiring)
                self.job_ids = job.output("ids").apply(lambda ids: [int(number) for number in ids])
        self.head_ip = pulumi.Output.from_input(machines.head_ip)
        self.endpoints = pulumi.Output.from_input(machines.endpoints)
        self.hourly_cost = pulumi.Output.from_input(plan.cost.hourly)
        reached = {
            "nodes": list(machines.nodes),
            "settings": list(machines.settings),
            "agent": agent.output("database"),
        }
        self.connection = pulumi.Output.secret(reached)
        outputs = ("head_ip", "endpoints", "job_ids", "hourly_cost")
        self.register_outputs({name: getattr(self, name) for name in outputs})


class PlannedVolume(pulumi.ComponentResource):
    handle: pulumi.Output[Json]
    """What the target needs to mount it. For a plain directory, `path` is where it is."""
    monthly_cost: pulumi.Output[float | None]

    def __init__(
        self,
        name: str,
        plan: VolumePlan,
        label: str,
        *,
        adopt: bool = False,
        retain: bool = False,
        in_program: bool = False,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__(VOLUME, name, None, opts)
        self.plan = plan
        owner = ResourceOwner(name, label, self)
        self.handle = resources_for(plan.placement.cloud).storage(plan, owner, adopt=adopt, retain=retain)
        self.monthly_cost = pulumi.Output.from_input(plan.cost.monthly)
        outputs: dict[str, Any] = {"handle": self.handle, "monthly_cost": self.monthly_cost}
        if in_program:
            declare_record(plan, owner)
            outputs["plan"] = plan.canonical()  # A cluster of another language has only a reference to the volume.
        self.register_outputs(outputs)


def _envs_of(sources: Sources, wiring: Wiring) -> dict[str, pulumi.Input[str]]:
    return {name: wiring.envs.get(name, value) for name, value in sources.envs.items()}


def _node_inputs(machines: Machines) -> dict[str, Any]:
    head, *workers = map(pulumi.Output.secret, machines.nodes)
    return {"head": head, "workers": workers, "settings": list(map(pulumi.Output.secret, machines.settings))}


def _agent(plan: Plan, owner: ResourceOwner, machines: Machines) -> PluginResource:
    inputs = {
        "cluster": plan.physical_name,
        "location": {"cloud": plan.placement.cloud, "region": plan.placement.region, "zone": plan.placement.zone},
        "code": zipapp.digest(),
        "port": machines.agent_port,
        **plan.model_dump(mode="json", include={"autostop", "idle_scripts"}),
        "hooks": [hook.to_json() for hook in plan.hooks] or None,
        "pool": plan.pool
        and plan.pool.model_dump(mode="json", include={"nodes", "max_nodes"}) | {"awaits_files": plan.has_job},
        "group": plan.group and plan.group.to_json(),
        **_node_inputs(machines),
    }
    return PluginResource(
        AGENT, f"{owner.name}-agent", inputs, ("database",), pulumi.ResourceOptions(parent=owner.parent)
    )


def _job(plan: Plan, owner: ResourceOwner, machines: Machines, agent: PluginResource, wiring: Wiring) -> PluginResource:
    inputs = {
        "database": agent.output("database"),
        "jobs": [_job_input(job) | {"envs": job.envs | dict(wiring.envs)} for job in plan.jobs],
        "names": [job.name for job in plan.jobs],
        "notifications": [each.to_json() for each in plan.notifications] or None,
        "uploads": [upload.to_json() for upload in plan.uploads],
        "sources": plan.sources and plan.sources.to_json() | {"envs": _envs_of(plan.sources, wiring)},
        "secrets": {name: pulumi.Output.secret(wiring.secrets[name]) for name in plan.secrets},
        "reruns": wiring.reruns,
        "revision": machines.revision,
        "replace_running": wiring.replace_job or plan.on_change == "replace",
        "retries_setup": wiring.retries_setup,
        "resumes": wiring.resumes_pipeline or None,
        "skips_setup": wiring.skips_setup or None,
        "digests": dict(wiring.digests) or None,
        "yaml": pulumi.Output.secret(wiring.yaml),
        **_node_inputs(machines),
    }
    return PluginResource(JOB, f"{owner.name}-job", inputs, ("ids",), pulumi.ResourceOptions(parent=owner.parent))


def _job_input(job: JobPlan) -> dict[str, Any]:
    """A key that the task does not use stays out, or a stack of an earlier release would seem to have another job."""
    used = job.model_dump(exclude_defaults=True).keys()
    return job.model_dump(mode="json", include=(_FIRST_JOB_KEYS | used) - {"name"})
