"""A service's and a job group's stacks, written to the private backend without the engine."""

from datetime import datetime, timedelta, timezone

from skyiac.compiler.plan import Cost, GroupPlan, ReplicaPlan, ServicePlan
from skyiac.state.backend import Backend
from skyiac.state.context import OperationContext
from skyiac.state.service_record import ServiceRecord
from skyiac.state.store import Store
from tests.support.lifecycle import plan, record
from tests.support.stacks import metered, put

TASKS = ("server", "client")


def private_store():
    return Store(Backend.private(), OperationContext())


def put_cluster(store, name, hourly=10, *, hours=1, fields=None, **keys):
    """It was made `hours` ago. `fields` are those of its record, and `keys` those of its plan."""
    stored = record(plan(name, cost=Cost(hourly=hourly), **keys), label=f"label-{name}", **fields or {})
    return put(store, metered(stored, since=datetime.now(timezone.utc) - timedelta(hours=hours)))


def put_front(store, name="chat", *, has_token=True, service_record=None, **keys):
    cost = Cost(hourly=1)
    service = ServicePlan(port=30001, templates=(plan(),), min_cost=cost, max_cost=cost, has_token=has_token)
    fields = {"service": (service_record or ServiceRecord(is_proven=True)).to_json()}
    return put_cluster(store, name, 1, service=service, fields=fields, **{"hours": 2, **keys})


def put_replica(store, number, service="chat", *, version=1, **keys):
    replica = ReplicaPlan(service=service, owner=service, id=number, version=version, port=32001)
    return put_cluster(store, f"{service}.{number}", replica=replica, **keys)


def put_member(store, task, group="rl", **keys):
    member = GroupPlan(name=group, task=task, tasks=TASKS, primaries=("client",))
    return put_cluster(store, f"{group}.{task}", group=member, **keys)


def ended(outcome):
    """The keys of a member that has removed itself."""
    return {"hourly": 0, "fields": {"rest": "down", "outcome": outcome}}
