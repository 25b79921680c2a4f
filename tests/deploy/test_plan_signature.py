"""A saved plan under `state.secrets_provider` is signed with a key that only that service opens."""

import json

import pytest

from skyiac.deploy.saved_plans.saved_plan import Keys, SavedPlan, signed_text
from skyiac.engine.key_wrapping import wrap
from skyiac.engine.secrets import marked_secret
from skyiac.state.backend import Backend
from skyiac.state.context import OperationContext
from skyiac.state.encryption import wrapping_stack
from skyiac.state.store import Store
from tests.support.cli import local_volume
from tests.support.vault import key_service

PROVIDER = "hashivault://team"


@pytest.mark.full
def test_only_a_plan_that_the_teams_key_has_signed_is_applied(skyiac, tmp_path, monkeypatch):
    url = f"file://{tmp_path / 'backend'}"
    skyiac.write(".skyiac.yaml", {"state": {"backend": url, "secrets_provider": PROVIDER}})

    def wrapped_by(provider, value):
        return wrap(wrapping_stack(Store(Backend(url, provider), OperationContext())), value)

    with key_service(monkeypatch):
        skyiac("preview", skyiac.write("v.yaml", local_volume("data")), "--save-plan", "plan.json")
        plan = SavedPlan.model_validate_json((skyiac.cwd / "plan.json").read_text())
        key, in_clear = f"skyiac plan {plan.id}  chosen", json.loads(json.dumps(plan.signing_key))
        in_clear["deployment"]["resources"][0]["outputs"]["key"] = marked_secret(key)
        others = {
            "unsigned": Keys("", plan.id),
            "another key": Keys(key, plan.id, plan.signing_key),
            "another service": Keys(key, plan.id, wrapped_by("hashivault://other", key)),
            "a key in clear": Keys(key, plan.id, in_clear),
            "another secret": Keys("run: true", plan.id, wrapped_by(PROVIDER, "run: true")),
        }
        for name, keys in others.items():
            skyiac.write("other.json", signed_text(plan, keys))
            assert skyiac.json("up", "--plan", "other.json", "-y", code=1)["error"]["code"] == "plan-altered", name

        elsewhere = skyiac.but(home=tmp_path / "other")
        elsewhere("up", "--plan", "plan.json", "-y")

    assert list(elsewhere.volumes()) == ["data"]
