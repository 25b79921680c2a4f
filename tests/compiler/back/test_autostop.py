import pytest

from skyiac.compiler.diagnostics import InvalidInputError
from skyiac.compiler.overrides import Overrides
from skyiac.compiler.plan import AutostopPlan
from skyiac.loader.planning import plan_cluster
from skyiac.loader.tasks import load


@pytest.fixture
def compiled(tmp_path):
    def compile_text(text, previous=None, **flags):
        (tmp_path / "t.yaml").write_text(text)
        loaded = load("t.yaml", Overrides(**flags), cwd=tmp_path)
        return plan_cluster(loaded, "c", tmp_path, volumes={}, previous=previous)

    return compile_text


def codes(compiled):
    return {each.code for each in compiled.diagnostics}


@pytest.mark.parametrize(
    ("written", "flags", "expected"),
    [
        ("false", {}, None),
        ("2h", {}, AutostopPlan(idle_minutes=120)),
        ("2h", {"down": True}, AutostopPlan(idle_minutes=0, down=True)),
        ("false", {"idle_minutes": 7, "down": True}, AutostopPlan(idle_minutes=7, down=True)),
        ("{down: true, wait_for: jobs}", {"idle_minutes": 7}, AutostopPlan(idle_minutes=7, down=True, wait_for="jobs")),
        ("{idle_minutes: 9, wait_for: none}", {"down": True}, AutostopPlan(idle_minutes=9, down=True, wait_for="none")),
    ],
)
def test_flags_go_over_only_what_they_speak_of(compiled, written, flags, expected):
    assert compiled(f"resources: {{infra: local, autostop: {written}}}\nrun: go", **flags).plan.autostop == expected


@pytest.mark.parametrize(
    ("first", "first_flags", "then", "flags", "minutes"),
    [
        ("", {"idle_minutes": 30}, "", {}, 30),
        ("", {"down": True}, "", {"num_nodes": 2}, 0),
        ("autostop: 60", {"idle_minutes": 30}, "", {}, 30),
        ("", {"idle_minutes": 30}, "", {"idle_minutes": 7}, 7),
        ("", {"idle_minutes": 30}, "autostop: 60", {}, 60),
        ("", {"idle_minutes": 30}, "autostop: false", {}, None),
        ("autostop: 60", {}, "", {}, None),
    ],
)
def test_one_that_was_set_by_hand_stays_until_a_file_or_flag_changes_it(
    compiled, first, first_flags, then, flags, minutes
):
    plan = compiled(f"resources: {{infra: local, {first}}}\nrun: go", **first_flags).plan
    for _ in range(2):
        plan = compiled(f"resources: {{infra: local, {then}}}\nrun: edited", plan, **flags).plan
        assert (plan.autostop and plan.autostop.idle_minutes) == minutes


def test_it_stays_in_the_fallbacks_and_in_the_stages_of_a_pipeline(compiled, tmp_path):
    spot = "resources: {infra: gcp/us-central1, accelerators: L4, use_spot: true}\nrun: go"
    fallbacks = compiled(spot, compiled(spot, idle_minutes=30).plan).fallbacks()
    assert {each.autostop for each in fallbacks} == {AutostopPlan(idle_minutes=30)}

    (tmp_path / "code").mkdir()
    staged = compiled(pipeline(*"ab"), compiled(pipeline(*"ab"), idle_minutes=30).plan).plan
    assert {each.autostop for each in staged.stages} == {AutostopPlan(idle_minutes=30, down=True)}
    assert compiled(spot, staged).plan.autostop is None


def test_it_says_what_is_left_and_warns_when_results_would_be_lost(compiled):
    task = "resources: {infra: gcp/us-central1}\nrun: go\n"
    removed = compiled(task, down=True)
    assert any("disks stay and bill $25.60 a month" in each.message for each in removed.diagnostics)
    assert "nothing-durable" in codes(removed)
    assert "nothing-durable" not in codes(compiled(task, idle_minutes=5))
    assert "nothing-durable" not in codes(compiled(task + "file_mounts: {/out: {name: results}}", down=True))


def test_a_node_that_cannot_halt_is_a_warning_in_a_file_and_a_refusal_as_a_flag(compiled):
    task = "resources: {infra: gcp, accelerators: tpu-v5litepod-4, use_spot: true, autostop: 5}\nrun: go"
    assert (compiled(task).plan.autostop, "no-autostop" in codes(compiled(task))) == (None, True)
    with pytest.raises(InvalidInputError, match="bills on"):
        compiled(task, idle_minutes=5)


def test_the_autodown_of_a_spot_tpu_deletes_it_and_names_the_permission(compiled):
    removed = compiled("resources: {infra: gcp, accelerators: tpu-v5litepod-4, use_spot: true}\nrun: go", down=True)
    scripts = removed.plan.idle_scripts
    assert (removed.plan.autostop.down, scripts.deletes_nodes, scripts.halts_without_head) == (True, True, True)
    assert any("needs tpu.nodes.delete" in each.message for each in removed.diagnostics)
    assert "nothing-durable" in codes(removed)


def test_a_spot_cluster_falls_back_only_to_what_costs_no_more(compiled):
    spot = compiled("resources: {infra: gcp/us-central1, accelerators: [L4, A100], use_spot: true}\nrun: go")
    *others, last = spot.fallbacks()
    assert last == spot.plan
    assert len({plan.placement.zone for plan in others} - {spot.plan.placement.zone}) == len(others) > 0
    assert {plan.cost.hourly for plan in others} == {spot.plan.cost.hourly}
    assert not compiled("resources: {infra: gcp/us-central1}\nrun: go").fallbacks()


def pipeline(*scripts):
    gpus = ("L4", "A100", "T4")
    tasks = (
        f"workdir: code\nresources: {{infra: gcp, gpus: {gpu}}}\nrun: {run}"
        for gpu, run in zip(gpus, scripts, strict=False)
    )
    return "name: p\n---\n" + "\n---\n".join(tasks)


@pytest.mark.parametrize(
    ("reached", "scripts", "edits_workdir", "resumed"),
    [
        (1, "abc", False, 1),
        (1, "abc", True, 1),
        (2, "aBc", False, 1),
        (1, "abC", False, 1),
        (3, "abc", True, 0),
        (3, "abC", False, 2),
    ],
)
def test_a_pipeline_resumes_where_it_got_to_or_at_an_earlier_edit(
    compiled, tmp_path, reached, scripts, edits_workdir, resumed
):
    (tmp_path / "code").mkdir()
    first = compiled(pipeline(*"abc"), secrets={"GIVEN_ONCE": "value"}).plan
    assert [stage.placement.accelerators for stage in first.stages] == [{"L4": 1}, {"A100": 1}, {"T4": 1}]
    assert all(stage.autostop.down for stage in first.stages)
    if edits_workdir:
        (tmp_path / "code/new").touch()

    plan = compiled(pipeline(*scripts), first.model_copy(update={"stage": reached})).plan

    assert (plan.stage, [job.run for job in plan.jobs]) == (resumed, [scripts[resumed]])
