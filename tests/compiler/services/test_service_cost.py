"""A service's placements, its cost at both ends, and the policy that it is held to."""

import json

import pytest

from tests.support.service_plans import service_task

L4 = {"accelerators": "L4"}
SPOT = L4 | {"use_spot": True}


def scaled(least=1, most=4, resources=L4, infra="gcp/us-central1", **keys):
    policy = {"min_replicas": least, "max_replicas": most, "target_qps_per_replica": 1, **keys}
    return service_task({"replica_policy": policy}, infra, resources)


def hourly(plan, *, spot):
    return [each.cost.hourly for each in plan.service.templates if each.placement.use_spot == spot]


def test_the_cost_is_the_fronts_and_the_replicas(services):
    plan = services.compile(scaled(0, 4, num_overprovision=1))
    front, (each, *others) = plan.cost.hourly, hourly(plan, spot=False)

    assert 0 < front < 0.05 < each
    assert others == [each] * 2  # The region's other zones.
    assert plan.service.min_cost.hourly == pytest.approx(front + each)
    assert plan.service.max_cost.hourly == pytest.approx(front + 5 * each)


@pytest.mark.parametrize(
    ("keys", "least", "most"),
    [
        ({}, (2, 0), (4, 0)),
        ({"base_ondemand_fallback_replicas": 1}, (1, 1), (3, 1)),
        ({"base_ondemand_fallback_replicas": 9}, (0, 2), (0, 4)),
        ({"dynamic_ondemand_fallback": True}, (2, 0), (4, 4)),
    ],
)
def test_on_demand_fallbacks_count_at_their_own_price(services, keys, least, most):
    plan = services.compile(scaled(2, 4, SPOT, **keys))
    spot, ordinary = hourly(plan, spot=True)[0], max(hourly(plan, spot=False), default=0)

    assert (plan.placement.use_spot, bool(ordinary)) == (False, bool(keys))
    for cost, (on_spot, on_demand) in ((plan.service.min_cost, least), (plan.service.max_cost, most)):
        assert cost.hourly == pytest.approx(plan.cost.hourly + on_spot * spot + on_demand * ordinary)


def test_a_file_that_lists_both_gets_spot_and_falls_back_to_on_demand(services):
    plan = services.compile(scaled(1, 4, L4 | {"any_of": [{"use_spot": False}, {"use_spot": True}]}))
    (spot, *_), (ordinary, *_) = hourly(plan, spot=True), hourly(plan, spot=False)

    assert plan.service.min_cost.hourly == pytest.approx(plan.cost.hourly + spot)
    assert plan.service.max_cost.hourly == pytest.approx(plan.cost.hourly + 4 * ordinary)


def test_a_more_expensive_place_needs_a_reason_and_counts_in_the_maximum(services):
    plain = services.compile(scaled(resources=SPOT, infra="gcp"))
    spread = services.compile(scaled(resources=SPOT, infra="gcp", spot_placer="dynamic_fallback"))

    assert len(set(hourly(plain, spot=True))) == 1
    assert len({each.placement.zone for each in spread.service.templates}) >= 4
    assert spread.service.max_cost.hourly == pytest.approx(spread.cost.hourly + 4 * max(hourly(spread, spot=True)))


def test_an_unknown_price_makes_the_whole_unknown(services):
    services.configure({"kubernetes": {"autoscaler": "gke"}})
    service = services.compile(scaled(resources={"accelerators": "H100"}, infra="k8s")).service
    assert (service.min_cost.hourly, service.max_cost.hourly) == (None, None)


def test_the_cost_limit_holds_for_the_service_at_its_largest(services):
    services.configure({"policy": {"max_hourly_cost": 2}})
    assert services.compile(scaled(0, 2)).service.max_cost.hourly < 2

    refusal = services.refusal(scaled(0, 3))
    assert (refusal.code, "the service at its largest" in refusal.message) == ("policy-cost", True)


@pytest.mark.parametrize(
    ("path", "rule", "is_allowed"),
    [
        ("service.scaling.max_replicas", {"maximum": 3}, False),
        ("placement.accelerators", {"not": {"type": "object", "required": ["L4"]}}, False),
        ("placement.zone", {"not": {"const": "us-central1-b"}}, True),
        ("placement.zone", {"const": "us-central1-c"}, True),
    ],
)
def test_a_schema_holds_for_the_front_and_for_each_replica(services, path, rule, is_allowed):
    for key in reversed(path.split(".")):
        rule = {"properties": {key: rule}}
    (services.directory / "schema.json").write_text(json.dumps(rule))
    services.configure({"policy": {"schema": "schema.json"}})

    if is_allowed:
        plan = services.compile(scaled())
        assert "us-central1-b" not in {each.placement.zone for each in (plan, *plan.service.templates)}
    else:
        assert services.refusal(scaled()).code == "policy-schema"


def test_a_schema_can_ask_of_plain_clusters_what_a_service_cannot_have(services):
    ways = [{"required": ["service"]}, {"required": ["replica"]}, {"properties": {"autostop": {"type": "object"}}}]
    services.configure({"policy": {"schema": "schema.json"}})
    for lacking in (ways[1:], ways[::2]):
        (services.directory / "schema.json").write_text(json.dumps({"anyOf": lacking}))
        assert services.refusal(scaled()).code == "policy-schema"
    (services.directory / "schema.json").write_text(json.dumps({"anyOf": ways}))
    assert services.compile(scaled()).service.scaling.most == 4


def test_a_bucket_that_the_first_replica_to_end_would_delete_is_refused(services):
    task = service_task(file_mounts={"/data": {"name": "some-bucket", "persistent": False}})
    assert services.refusal(task).code == "volume-not-shareable"
