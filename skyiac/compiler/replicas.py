"""Makes a replica's plan from a template, with no file, and tells when running replicas can stay."""

from typing import Any

from skyiac.compiler.plan import IdleScripts, Plan, ServicePlan
from skyiac.compiler.roles import physical_name
from skyiac.targets import TARGET_NAMES

PORT_VARIABLE = "SKYIAC_SERVICE_PORT"
ID_VARIABLE = "SKYPILOT_SERVE_REPLICA_ID"
PORT_CHOICE = "resources.ports"


def replica_plan(template: Plan, number: int, version: int, free_port: int) -> Plan:
    """Return the plan of the cluster `NAME.NUMBER`. `free_port` is used only if the template `takes_free_port`."""
    assert template.replica, "a template has `replica`"
    own_name, replica = physical_name(template.replica.owner, number), template.replica
    port = free_port if replica.takes_free_port else replica.port
    envs = {ID_VARIABLE: str(number)} | ({PORT_VARIABLE: str(port)} if replica.takes_free_port else {})
    jobs = tuple(
        job.model_copy(update={"envs": dict(sorted((job.envs | envs).items()))}) if PORT_VARIABLE in job.envs else job
        for job in template.jobs
    )
    scripts = template.idle_scripts
    changes = {
        "name": f"{replica.service}.{number}",
        "physical_name": own_name,
        "infrastructure": _renamed(template.infrastructure, template.physical_name, own_name),
        "idle_scripts": scripts and IdleScripts(**_renamed(scripts.to_json(), template.physical_name, own_name)),
        "ports": (port,),
        "jobs": jobs,
        "replica": replica.model_copy(update={"id": number, "version": version, "port": port}),
    }
    return template.model_copy(update=changes)


def same_replicas(one: ServicePlan, other: ServicePlan) -> bool:
    """Return whether the running replicas of one plan can stay under the other. Secrets' values are not in a plan."""
    return not any(map(shapes_replicas, edited_keys(one, other)))


def shapes_replicas(key: str) -> bool:
    return not key.startswith("service.")


def edited_keys(one: ServicePlan, other: ServicePlan) -> list[str]:
    """Return the keys that differ. A target's settings count only if both plans have replicas there."""
    before, after = one.choices, other.choices
    unshared = set(TARGET_NAMES) - (one.clouds & other.clouds)
    keys = (key for key in {**after, **before} if key.partition(".")[0] not in unshared)
    return [key for key in keys if before.get(key) != after.get(key)]


def _renamed(value: Any, old: str, new: str) -> Any:
    if isinstance(value, dict):
        return {_renamed(key, old, new): _renamed(each, old, new) for key, each in value.items()}
    if isinstance(value, list):
        return [_renamed(each, old, new) for each in value]
    return value.replace(old, new) if isinstance(value, str) else value
