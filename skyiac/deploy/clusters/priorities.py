"""Changes a job's priority, within the policy that `exec` would hold it to."""

import re
from collections.abc import Sequence
from contextlib import suppress

from skyiac.client.client import Client
from skyiac.client.jobs import Job
from skyiac.compiler.overrides import Overrides
from skyiac.deploy.clusters.connection import find
from skyiac.deploy.clusters.execution import PLAIN_NAME, Execution, environment_of, has_policy
from skyiac.errors import SkyiacError
from skyiac.state.store import Store


def reprioritize(store: Store, client: Client, jobs: Sequence[Job], priority: int) -> None:
    if has_policy(store.context.directory):
        # The jobs of a sweep that share a name are one task, which is how `exec` checked them.
        for job in {(job.sweep.id if job.sweep else job.id, job.name, job.resources): job for job in jobs}.values():
            _check(store, client, job, priority)
    client.reprioritize([job.id for job in jobs] if jobs[1:] else jobs[0].id, priority)


def _check(store: Store, client: Client, job: Job, priority: int) -> None:
    spec = {}
    with suppress(SkyiacError):  # An earlier release's agent does not tell.
        spec = client.call("spec", id=job.id)["spec"]
    accelerator, limit = spec.get("accelerator"), spec.get("max_runtime")
    overrides = Overrides(
        name=job.name if re.fullmatch(PLAIN_NAME, job.name or "") else None,
        priority=priority,
        num_nodes=job.num_nodes,
        gpus=accelerator and f"{accelerator}:{spec.get('accelerator_count', 1):g}",
        cpus=f"{spec['cpus']:g}" if spec.get("cpus") else None,
        memory=f"{spec['memory_gib']:g}" if spec.get("memory_gib") else None,
        preemptible=spec.get("preemptible"),
        max_runtime=limit and f"{limit:f}s",
        envs=spec.get("envs", {}),
        environment=environment_of(store, str(client.cluster), store.context.directory),
    )
    run = spec.get("run") or "true"
    cluster = find(str(client.cluster), store)
    execution = Execution(cluster, overrides, store.context.directory, report=lambda _: None, warn=lambda _: None)
    (allowed,) = execution.of_command([run] if isinstance(run, str) else run)
    if allowed.priority != priority:
        message = f"policy gives such a job the priority {allowed.priority:g}, not {priority}"
        raise SkyiacError("policy-rejected", message, "ask for that, or ask whoever keeps the policy")
