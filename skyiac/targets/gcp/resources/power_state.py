"""Asks Google why a node is off, and for the status report that a head stored."""

from datetime import datetime

from skyiac.components.targets import Json, OffReason
from skyiac.targets.gcp.api.client import GoogleError, connect
from skyiac.targets.gcp.compile.idle import STATUS_KEY, STATUS_NAMESPACE

# By the type of an operation, the strongest evidence first: a VM that Google ends may power itself off as well.
_CAUSES: dict[str, OffReason] = {
    "stop": "stopped",
    "suspend": "stopped",
    "compute.instances.preempted": "preempted",
    "compute.instances.hostError": "preempted",
    "compute.instances.terminateOnHostMaintenance": "preempted",
    "compute.instances.guestTerminate": "powered off",
}


def why_spot_vm_is_off(instance: Json) -> OffReason:
    """Return why a spot VM is off, from its operations, since its status does not tell.

    Once Google has forgotten them, it counts as preempted.
    """
    path = f"projects/{instance['project']}/zones/{instance['zone']}/operations"
    with connect() as api:
        operations = list(api.listing("compute", path, filter=f"targetId eq {instance['instanceId']}"))
    since_its_start: set[str] = set()
    for operation in sorted(operations, key=lambda each: datetime.fromisoformat(each["insertTime"])):
        if operation["operationType"] in ("start", "resume") and "error" not in operation:
            since_its_start.clear()
        elif "error" not in operation:
            since_its_start.add(operation["operationType"])
    return next((cause for kind, cause in _CAUSES.items() if kind in since_its_start), "preempted")


def read_status_report(head: str) -> str | None:
    """Return the status report of the VM or TPU at the path `head`. None also if guest attributes are disabled."""
    query = {"queryPath": f"{STATUS_NAMESPACE}/"}
    try:
        with connect() as api:
            if "/nodes/" in head:
                answers = api.request("POST", "tpu_v2", f"{head}:getGuestAttributes", query).get("guestAttributes", ())
            else:
                answers = [api.request("GET", "compute", f"{head}/getGuestAttributes", **query)]
    except GoogleError:
        return None
    entries = (entry for answer in answers for entry in answer.get("queryValue", {}).get("items", ()))
    return next((entry["value"] for entry in entries if entry["key"] == STATUS_KEY), None)
