"""The jobs of a service's front and replicas."""

from skyiac.compiler.plan import JobPlan
from skyiac.compiler.service_secrets import GATEWAY_IDENTITY

FRONT_JOB = "skyiac-front"
GATEWAY_JOB = "skyiac-gateway"


def front_job() -> JobPlan:
    """Return the front's job. It is the same for every service, so that no update restarts it."""
    return JobPlan(name=FRONT_JOB, run="service-front", cpus=0, builtin=True, restarts_always=True)


def gateway_job(port: int, server_port: int) -> JobPlan:
    """Return the job that admits the front on `port`, and passes its requests to `server_port` on loopback.

    It reserves nothing, so it fits on the head, which the scheduler prefers.
    """
    run = f"service-gateway {port} {server_port}"
    return JobPlan(name=GATEWAY_JOB, run=run, secrets=(GATEWAY_IDENTITY,), cpus=0, builtin=True, restarts_always=True)


def replica_jobs(server: JobPlan, gateway: JobPlan | None) -> tuple[JobPlan, ...]:
    """Return a replica's jobs, which run side by side. The server's is last."""
    if gateway is None:
        return (server.model_copy(update={"restarts_always": True, "depends_on": None}),)
    return (
        # First at the same priority, it starts before the server's setup holds the queue.
        gateway.model_copy(update={"priority": server.priority}),
        server.model_copy(update={"restarts_always": True, "depends_on": ()}),
    )
