import pytest

import skyiac as api
from skyiac.compiler.diagnostics import Diagnostics
from skyiac.loader.config import load_config
from skyiac.loader.saved_plan_policy import environments_requiring_saved_plan
from tests.support.cli import local_task, local_volume
from tests.support.team import two_users

REQUIRED = {"policy": {"require_saved_plan": True}}


@pytest.mark.parametrize("looser", ["{require_saved_plan: false}", "{require_saved_plan: null}", "null"])
def test_a_stronger_layer_cannot_lift_it(tmp_path, monkeypatch, looser):
    (site := tmp_path / "site.yaml").write_text("policy: {require_saved_plan: true}")
    monkeypatch.setenv("SKYIAC_SITE_CONFIG", str(site))
    (tmp_path / ".skyiac.yaml").write_text(f"policy: {looser}")

    config = load_config(tmp_path, [f"policy={looser}"], diagnostics=(found := Diagnostics()))

    assert config.policy.require_saved_plan
    assert environments_requiring_saved_plan(tmp_path, ["default"])
    assert ("policy-loosened" in {each.code for each in found}) == ("false" in looser)


@pytest.mark.parametrize("spelling", ["true", "yes", "True", '"true"', "1", "false", '"false"'])
def test_commands_with_and_without_a_task_read_it_alike(tmp_path, spelling):
    (tmp_path / ".skyiac.yaml").write_text(f"policy: {{require_saved_plan: {spelling}}}")
    try:
        expected = load_config(tmp_path).policy.require_saved_plan
    except api.SkyiacError:
        expected = False

    assert bool(environments_requiring_saved_plan(tmp_path, ["default"])) == expected


def apply_saved(user, path, *flags):
    said = user("preview", path, "--save-plan", "../plan.json", *flags).out
    user("up", "--plan", "../plan.json", "-y")
    return said


@pytest.mark.full
def test_a_stack_remembers_it_until_a_saved_plan_of_its_owner_lifts_it(skyiac):
    def is_refused(*arguments):
        return "only a saved plan may change volume data" in skyiac(*arguments, code=1).err

    forget = ("volumes", "forget", "data")  # Without -y it fails in any case.
    skyiac.write(".skyiac.yaml", {"project": "lab"})
    skyiac("up", skyiac.write("data.yaml", local_volume("data")), "-y")
    skyiac.write(".skyiac.yaml", {"project": "lab"} | REQUIRED)
    assert is_refused(*forget)
    assert is_refused("up", "data.yaml", "-y", "--reason", " ")
    assert "a change by hand needs --reason" in apply_saved(skyiac, "data.yaml")
    skyiac("up", "data.yaml", "-y")

    skyiac.write(".skyiac.yaml", {"project": "other"})
    apply_saved(skyiac, "data.yaml", "--take-over")
    skyiac.write("data.yaml", local_volume("data", size="2Gi"))
    assert is_refused("volumes", "apply", "data.yaml", "-y")
    skyiac("volumes", "apply", "data.yaml", "-y", "--reason", "it is full")
    assert is_refused(*forget)

    assert "lifts `policy.require_saved_plan`" in apply_saved(skyiac, "data.yaml")
    assert not is_refused(*forget)


@pytest.mark.full
def test_python_needs_a_reason_for_a_new_stack_a_prune_and_down(skyiac):
    def code_of(function, *arguments, **options):
        with pytest.raises(api.SkyiacError) as raised:
            function(*arguments, directory=skyiac.cwd, **options)
        return raised.value.code

    skyiac.write(".skyiac.yaml", REQUIRED)
    skyiac.write("infra/data.yaml", local_volume("data"))
    skyiac.write("infra/t.yaml", local_task("t"))
    assert code_of(api.up, "infra") == "needs-reason"
    api.up("infra", reason="to start with", directory=skyiac.cwd)

    (skyiac.cwd / "infra/data.yaml").unlink()
    assert code_of(api.up, "infra", prune=True, allow_loss=["data"]) == "needs-reason"
    assert code_of(api.down, "t") == "needs-reason"
    api.down("t", reason="done", directory=skyiac.cwd)
    assert [each.reason for each in api.history("t", directory=skyiac.cwd)] == ["to start with", "done"]


@pytest.mark.full
def test_a_glob_leaves_what_a_colleague_made_by_hand_in_one_project(skyiac, tmp_path):
    first, second = two_users(skyiac, backend := f"file://{tmp_path / 'backend'}")
    skyiac.write(".skyiac.yaml", {"project": "lab", "state": {"backend": backend}})
    skyiac.write("infra/reviewed.yaml", local_volume("reviewed"))
    apply_saved(first, "infra")
    first("up", skyiac.write("by-ci.yaml", local_volume("by-ci")), "-y", env={"GITLAB_USER_LOGIN": "first"})
    apply_saved(first, skyiac.write("trial.yaml", local_volume("trial")))
    first("up", skyiac.write("firsts.yaml", local_volume("firsts")), "-y")
    second("up", skyiac.write("firsts.yaml", local_volume("firsts", size="2Gi")), "-y")
    second("up", skyiac.write("seconds.yaml", local_volume("seconds")), "-y")
    first("up", skyiac.write("dev.yaml", local_task("dev")), "-y")

    for command in ("down", "stop"):
        assert "cluster dev is left: it belongs to a colleague" in second(command, "*", "-y").err
    assert "Delete by-ci, reviewed, seconds?" in second("volumes", "delete", "*", code=1).err
    assert "Delete by-ci, firsts, reviewed, trial?" in first("volumes", "delete", "*", code=1).err
    assert "Deleted dev" in first("down", "*", "-y").err
