"""What policy and cost limits leave of the placements that fit."""

import json
from dataclasses import replace

import pytest

from skyiac.compiler.fallbacks import fallbacks_of, is_covered
from skyiac.compiler.lowering import compile_cluster
from skyiac.compiler.placement import World
from skyiac.compiler.plan import Cost
from skyiac.compiler.targets import target_named
from skyiac.loader.tasks import load_data
from skyiac.targets.local.compile import LocalFacts
from tests.support.front import refusal
from tests.support.gcp import compile_loaded

IN_EUROPE = {"properties": {"placement": {"properties": {"region": {"pattern": "^europe-"}}}}}
PRICES = {"L4": 1, "A100": 3, "H100": None, "H200": 9}
WORLD = World(facts={"local": LocalFacts(cpus=8, memory_gib=32, accelerators=dict.fromkeys(PRICES, 1))})


@pytest.fixture
def on_gcp(tmp_path):
    (tmp_path / "s.json").write_text(json.dumps(IN_EUROPE))

    def on_gcp(policy, **world):
        (tmp_path / ".skyiac.yaml").write_text(json.dumps({"policy": policy}))
        return compile_loaded(load_data({"resources": {"infra": "gcp", "accelerators": "L4"}}, cwd=tmp_path), **world)

    return on_gcp


def test_only_what_policy_allows_is_chosen_listed_or_tried(on_gcp):
    european = [offer for offer in on_gcp({}).alternatives() if offer.placement.region.startswith("europe-")]
    limit = european[7].cost.hourly
    allowed = [offer for offer in european if offer.cost.hourly <= limit]
    assert len(allowed) < len(european)

    result = on_gcp({"schema": "s.json", "max_hourly_cost": limit})

    assert result.plan.placement == allowed[0].placement
    assert (list(result.plan.runners_up), list(result.alternatives())) == (allowed[1:6], allowed[1:])
    assert "skipped-candidate" in [each.code for each in result.diagnostics]


def test_a_new_policy_refuses_a_cluster_and_does_not_move_it(on_gcp):
    kept = on_gcp({}).plan.placement
    assert [error.code for error in refusal(on_gcp, {"schema": "s.json"}, kept=kept)] == ["policy-schema"]


@pytest.fixture
def priced(monkeypatch):
    """Loads a task for `local`, where each kind of GPU then has its price in `PRICES`."""
    target = type(target_named("local"))
    free = target.offers

    def offers(self, request):
        cost = Cost(hourly=PRICES[request.resources.accelerators.name])
        return [offer.model_copy(update={"cost": cost}) for offer in free(self, request)]

    def priced(kinds, limit):
        resources = {"infra": "local", "accelerators": kinds}
        keys = {
            "task": {"resources": resources | {"max_hourly_cost": 5}},
            "policy": {"resources": resources, "config": {"policy": {"max_hourly_cost": 5}}},
        }
        return load_data(keys[limit])

    monkeypatch.setattr(target, "offers", offers)
    return priced


def kinds(offers):
    return [kind for offer in offers for kind in offer.placement.accelerators]


@pytest.mark.parametrize("limit", ["task", "policy"])
def test_under_a_limit_an_unknown_price_is_left_to_a_question(priced, limit):
    loaded = priced(["L4", "H100", "H200", "A100"], limit)
    result = compile_cluster(loaded, "c", WORLD)

    assert kinds(result.plan.runners_up) == ["A100"]
    unknown, _ = result.alternatives()
    assert (kinds([unknown]), is_covered(unknown, 100, loaded)) == (["H100"], False)
    assert "H100" not in kinds(fallbacks_of(result.plan, loaded, WORLD))


@pytest.mark.parametrize(("limit", "code"), [("task", "does-not-fit"), ("policy", "policy-cost")])
def test_a_limit_never_leads_to_an_unknown_price(priced, limit, code):
    assert [error.code for error in refusal(compile_cluster, priced(["H200", "H100"], limit), "c", WORLD)] == [code]
    assert kinds([compile_cluster(priced(["H200", "H100", "L4"], limit), "c", WORLD).plan]) == ["L4"]


@pytest.mark.parametrize("limit", ["task", "policy"])
def test_an_unknown_price_that_is_asked_for_gets_a_warning(priced, limit):
    first = compile_cluster(priced(["H100"], limit), "c", WORLD)
    again = compile_cluster(priced(["H200", "H100"], limit), "c", replace(WORLD, kept=first.plan.placement))
    assert [each.code for each in (*first.diagnostics, *again.diagnostics)] == ["policy-cost-unknown"] * 2
