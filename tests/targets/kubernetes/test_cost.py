"""A load balancer makes the cost unknown, and changes no choice of a place."""

import pytest

from skyiac.compiler.fallbacks import is_covered
from skyiac.compiler.plan import Cost
from skyiac.lifecycle.failover import approved_fallbacks
from skyiac.loader.tasks import load
from skyiac.state.plan_summary import PlanSummary
from skyiac.targets.kubernetes.compile.ingress_class import IngressClass, IngressFacts

SERVER = "resources: {ports: 8080}"


@pytest.mark.parametrize(
    ("task", "config", "ingress", "hourly"),
    [
        ("{}", "{}", None, 0),
        (SERVER, "{}", None, None),
        (SERVER, "{ports: podip}", None, 0),
        (SERVER, "{ports: ingress}", "nginx", 0),
        (SERVER, "{ports: ingress}", "alb", None),
        (SERVER, "{ports: ingress}", "gce", None),
        ("{}", "{ports: ingress}", "alb", 0),
    ],
)
def test_a_load_balancer_is_not_free_running_or_stopped(bench, task, config, ingress, hourly):
    classes = (IngressClass.by_name(ingress),) if ingress not in (None, "gce") else ()
    bench.has(ingress=lambda namespace: IngressFacts(classes, is_gke=ingress == "gce"))
    bench.configure(config)

    lowered = bench.compile(task)

    stopped = lowered.plan.switched(stopped=True)
    assert [PlanSummary.from_json(plan.to_json()).hourly for plan in (lowered.plan, stopped)] == [hourly, hourly]
    assert stopped.switched(stopped=False).cost.comparable == 0
    assert ("load-balancer" in lowered.diagnostics) == (hourly is None)


@pytest.mark.parametrize("limit", ["", ", max_hourly_cost: 1"])
def test_the_first_context_stays_first_though_only_it_has_a_load_balancer(bench, limit):
    bench.configure("{allowed_contexts: [a, b], context_configs: {b: {ports: podip}}}")
    lowered = bench.compile(f"resources: {{ports: 8080{limit}}}")
    assert (lowered.plan.placement.region, lowered.plan.cost.hourly) == ("a", None)
    assert "policy-cost-unknown" not in lowered.diagnostics


def test_under_a_cost_policy_it_warns_and_failover_still_needs_no_approval(bench):
    config = "kubernetes: {allowed_contexts: [a, b]}\npolicy: {max_hourly_cost: 1}"
    (bench.directory / ".skyiac.yaml").write_text(config)

    lowered = bench.compile(SERVER)

    (other,) = lowered.plan.runners_up
    assert lowered.diagnostics["policy-cost-unknown"].severity == "warning"
    assert (other.cost.hourly, is_covered(other, 0, load("file.yaml", cwd=bench.directory))) == (None, True)
    stored = [lowered.plan.model_copy(update=dict(other)), lowered.plan]
    assert [each.placement.region for each in approved_fallbacks(stored, lowered.plan)] == ["b", "a"]


def test_an_autoscalers_nodes_stay_unknown(bench):
    bench.configure("{autoscaler: gke}")
    assert bench.compile(SERVER).plan.cost == Cost()
