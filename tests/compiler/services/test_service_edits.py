"""What an edit of a service's file changes in its plan, and what stays a plain cluster."""

import pytest

from skyiac.compiler.diagnostics import InvalidInputError
from skyiac.compiler.plan import Plan
from skyiac.compiler.replicas import edited_keys, same_replicas
from skyiac.loader.planning import plan_cluster
from tests.support.service_plans import INFRAS, service_task

ZONE = "gcp/us-central1/us-central1-a"


def task_with(service=None, resources=None, **keys):
    return service_task(service, ZONE, resources, **{"workdir": ".", "envs": {"A": "1"}, **keys})


@pytest.mark.parametrize("infra", INFRAS)
def test_an_unchanged_file_gives_the_same_plan_as_a_saved_plan_needs(services, infra):
    task = service_task(infra=infra, resources={"accelerators": "H100"})
    first = services.compile(task)
    again = services.compile(task, Plan.model_validate(first.to_json()))
    assert again.to_json() | {"runners_up": []} == first.to_json() | {"runners_up": []}


@pytest.mark.parametrize(
    "service",
    [
        {"replicas": 5},
        {"replica_policy": {"min_replicas": 0, "max_replicas": 9, "target_in_flight_per_replica": 4}},
        {"replicas": 2, "auth": "none", "update": "blue_green", "load_balancing_policy": "round_robin"},
        {"replicas": 2, "ports": 8000, "readiness_probe": {"path": "/", "timeout_seconds": 1}},
    ],
)
def test_an_edit_of_service_alone_keeps_the_replicas_and_the_front(services, service):
    before = services.compile(task_with())
    after = services.compile(task_with(service), before)

    assert same_replicas(before.service, after.service)
    assert after.service.templates[0] == before.service.templates[0]
    assert (after.infrastructure, after.jobs) == (before.infrastructure, before.jobs)


@pytest.mark.parametrize(
    ("edit", "key"),
    [
        ({"run": "other"}, "run"),
        ({"setup": "pip install x"}, "setup"),
        ({"envs": {"A": "2"}}, "envs.A"),
        ({"secrets": {"KEY": "x"}}, "secrets.KEY"),
        ({"num_nodes": 2}, "num_nodes"),
        ({"file_mounts": {"/data": "gs://some-bucket"}}, "file_mounts./data"),
        ({"resources": {"accelerators": "L4"}}, "resources.accelerators"),
        ({"resources": {"use_spot": True}}, "resources.use_spot"),
        ({"resources": {"disk_size": 50}}, "resources.disk_size"),
        ({"resources": {"image_id": "docker:ours:2"}}, "resources.image_id"),
        ({"resources": {"ports": 8001}}, "resources.ports"),
        ({"resources": {"infra": "gcp/europe-west4"}}, "resources.infra"),
        ({"config": {"gcp": {"enable_gvnic": True}}}, "gcp.enable_gvnic"),
    ],
)
def test_an_edit_of_what_a_replica_is_or_runs_needs_new_ones_and_keeps_the_front(services, edit, key):
    before = services.compile(task_with())
    after = services.compile(task_with(**edit), before)

    assert key in edited_keys(before.service, after.service)
    assert not same_replicas(before.service, after.service)
    assert (after.placement, after.infrastructure, after.jobs) == (before.placement, before.infrastructure, before.jobs)


def test_so_does_an_edit_of_its_files(services):
    before = services.compile(task_with())
    services.digests["~/sky_workdir"] = "sha256:1"
    assert edited_keys(before.service, services.compile(task_with(), before).service) == ["workdir"]


def test_the_endpoint_keeps_its_port(services):
    before = services.compile(task_with())
    after = services.compile(task_with({"load_balancer": {"port": 9000}}), before)
    assert (after.service.port, after.ports) == (30001, (30001,))
    assert "stays on port 30001" in services.said("ignored-key")


def test_a_program_keeps_both_places_with_no_earlier_plan(services):
    first = services.compile(service_task(infra="gcp/europe-west4"))
    kept = {"kept": first.placement, "kept_replica": first.service.templates[0].placement}

    again = services.compile(service_task(infra="gcp"), **kept)
    moved = services.compile(service_task(infra="k8s"), **kept)

    assert (again.placement, again.service.templates[0].placement) == tuple(kept.values())
    assert moved.placement.infra == "kubernetes/a"


@pytest.fixture
def plan_here(services):
    def plan(task, previous=None, **flags):
        loaded = services.load(task, **flags)
        return plan_cluster(loaded, "chat", services.directory, volumes={}, previous=previous)

    return plan


def test_a_count_is_no_new_version_though_the_file_is_in_its_own_workdir(services, plan_here):
    def planned(count, previous=None):
        return plan_here(service_task({"replicas": count}, "local", workdir="."), previous).plan

    first = planned(1)
    assert edited_keys(first.service, planned(2, first).service) == ["service.replicas"]

    (services.directory / "server.py").write_text("new")
    assert edited_keys(first.service, planned(1, first).service) == ["workdir"]


def test_no_service_gives_the_plan_of_the_file_without_that_key(plan_here):
    task = service_task(infra="local")
    plain = plan_here(task, no_service=True)

    assert plain.plan == plan_here(task | {"service": None}).plan
    assert (plain.plan.ports, plain.diagnostics) == ((8000,), ())
    assert not {"service", "replica"} & plain.plan.to_json().keys()
    assert not {"restarts_always", "builtin"} & plain.plan.to_json()["jobs"][0].keys()


def test_a_cluster_that_was_made_from_such_a_file_stays_one(plan_here):
    task = service_task(infra="local", resources={"ports": [8000, 8001]})  # No service could have these.
    before = plan_here(task, no_service=True).plan

    after = plan_here(task, before)

    assert after.plan == before
    assert [(each.severity, each.code) for each in after.diagnostics] == [("note", "service-as-task")]


def test_a_service_does_not_become_a_cluster(plan_here):
    task = service_task(infra="local")
    with pytest.raises(InvalidInputError, match="is a service, and would become a plain cluster"):
        plan_here(task, plan_here(task).plan, no_service=True)


def test_a_service_is_not_renamed_and_leaves_room_in_its_name_for_an_id(services):
    assert "cannot be renamed" in services.refusal(task_with(), services.compile(task_with()), name="new").message
    assert services.refusal(task_with(), name="a" * 93).code == "invalid-name"
