"""Environments, and the comparison of files with stacks, with the real engine."""

import pytest

from tests.support.cli import local_task, local_volume

pytestmark = pytest.mark.full
PROD = ("--environment", "prod")


def drifted(skyiac, *arguments):
    found = skyiac("drift", *arguments, "--format", "json", code=None)
    assert found.code == 3 * bool(found.json["changes"]), found.text
    return sorted({change["stack"] for change in found.json["changes"]})


def test_environments_stand_side_by_side(skyiac):
    prod = {"tasks": {"train": {"envs": {"WHERE": "prod"}}}, "policy": {"schema": "low.schema.json"}}
    skyiac.write(".skyiac.yaml", {"project": "p", "environments": {"prod": prod}})
    skyiac.write(
        "low.schema.json", '{"properties": {"jobs": {"items": {"properties": {"priority": {"minimum": 100}}}}}}'
    )
    skyiac.write("infra/data.yaml", local_volume("data"))
    skyiac.write(
        "infra/train.yaml",
        local_task("train", envs={"WHERE": "here"}, volumes={"~/d": "data"}, run="echo $WHERE >> ~/d/f; cat ~/d/f"),
    )

    skyiac("up", "infra", "-y")
    skyiac("up", "infra", "-y", "--prune", *PROD)

    assert [skyiac("logs", "train", *flags).out for flags in ((), PROD)] == ["here\n", "prod\n"]
    assert {name: each["environment"] for name, each in skyiac.clusters().items()} == {
        "train": "default",
        "prod--train": "prod",
    }
    assert [(name, each["stack"]) for name, each in skyiac.clusters(*PROD).items()] == [("train", "prod--train")]
    assert [job["cluster"] for job in skyiac.json("jobs", *PROD)] == ["prod--train"]
    skyiac("cp", "train:~/d/f", "copy", *PROD)
    assert (skyiac.cwd / "copy").read_text() == "prod\n"
    assert "priority" in skyiac("exec", "prod--train", "--priority", 5, "--", "true", code=1).err
    assert "--environment prod" in skyiac("up", "infra/train.yaml", "-c", "prod--train", "-y", code=1).err
    assert skyiac.json("preview", "infra", "--prune")["changes"] == []

    skyiac("down", "*", "-y")
    assert list(skyiac.clusters()) == ["prod--train"]
    skyiac.write(".skyiac.yaml", {"project": "p"})
    assert "prod--train\n└─ - delete" in skyiac("ci", "drift", "infra", code=3).out
    skyiac("down", "*", "-y", *PROD)
    assert skyiac.clusters() == {}


def test_each_environment_borrows_the_same_storage(skyiac, tmp_path):
    skyiac.write(".skyiac.yaml", {"environments": {"prod": {}}})
    skyiac.write("v.yaml", local_volume("sets", use_existing=True, config={"host_path": str(tmp_path)}))
    for flags in (PROD, ()):
        skyiac("volumes", "apply", "v.yaml", "-y", *flags)
    assert [each["handle"]["path"] for each in skyiac.volumes().values()] == [str(tmp_path)] * 2


def test_a_saved_plan_is_for_one_environment_and_covers_the_files_that_are_extended(skyiac):
    skyiac.write(".skyiac.yaml", {"environments": {"prod": {}}})
    skyiac.write("v.yaml", {"name": "data", "extends": skyiac.write("base.yaml", "type: local-dir\ninfra: local\n")})
    skyiac("preview", "v.yaml", "--save-plan", "plan", *PROD)

    assert "for the environment prod" in skyiac("up", "--plan", "plan", "-y", "--environment", "default", code=1).err
    skyiac.write("base.yaml", "type: local-dir\ninfra: local\nlabels: {}\n")
    assert "v.yaml or a file that it extends changed" in skyiac("up", "--plan", "plan", "-y", code=1).err


def test_drift_compares_the_files_too(skyiac):
    skyiac.write("infra/a.yaml", local_task("a"))
    skyiac("up", "infra", "-y")
    assert drifted(skyiac, "infra") == []

    skyiac("up", "infra/a.yaml", "--num-nodes", 2, "-y")
    skyiac.write("infra/b.yaml", local_volume("b"))
    assert (drifted(skyiac), drifted(skyiac, "infra"), drifted(skyiac, "infra/a.yaml")) == ([], ["a", "b"], ["a"])

    (skyiac.cwd / "infra/a.yaml").unlink()
    assert "no file names it" in skyiac("drift", "infra", code=3).out


def test_a_failed_setup_is_tried_again_only_by_its_own_file(skyiac):
    skyiac.write("infra/a.yaml", local_task("a", setup="exit 3", run="true"))
    skyiac("up", "infra", "-y")
    skyiac.await_status("a", 1, "FAILED_SETUP")

    assert (skyiac.changes("infra"), skyiac.changes("infra/a.yaml")) == ([], [("update", "Job")])
    assert "its setup has failed" in skyiac("preview", "infra").out


@pytest.mark.parametrize("make", [local_volume, local_task])
def test_a_rename_that_is_reverted_moves_the_stack_back(skyiac, make):
    for content in (make("old"), make("new", renamed_from="old"), make("old")):
        skyiac.write("infra/a.yaml", content)
        changes = skyiac.json("up", "infra", "-y", "--prune")["changes"]

    assert ({each["op"] for each in changes}, [*skyiac.volumes(), *skyiac.clusters()]) == ({"update"}, ["old"])


def test_a_preview_says_when_another_backend_has_the_stacks(skyiac):
    skyiac.write("infra/a.yaml", local_volume("a"))
    skyiac.write(".skyiac.yaml", {"project": "p", "state": {"backend": "file://first"}})
    skyiac("up", "infra", "-y", env=(env := {"PULUMI_CONFIG_PASSPHRASE": "shared"}))
    skyiac.write(".skyiac.yaml", {"project": "p", "state": {"backend": "file://second"}})

    assert "skyiac state move" in skyiac("preview", "infra", env=env).err


def test_a_file_that_stops_being_deployed_is_not_passed_over(skyiac):
    skyiac.write(".skyiac.yaml", {"environments": {"prod": {"tasks": {"trian": {"run": "a"}}}}})
    skyiac.write("infra/train.yaml", {"resources": {"infra": "local"}})
    assert "did you mean `train`" in skyiac("up", "infra", "-y", *PROD).err

    skyiac.write(".skyiac.yaml", {"environments": {"prod": {"exclude": ["train.yaml"]}}})
    assert drifted(skyiac, "infra", *PROD) == ["prod--train"]

    skyiac.write(".skyiac.yaml", {"environments": {"prod": {}}})
    skyiac.write("infra/big.yaml", {"extends": "train.yaml"})
    assert "write `name: train`" in skyiac("preview", "infra", "--prune", *PROD, code=1).err


def test_an_environments_rule_of_saved_plans_binds_down_whose_reason_shows_no_secret(skyiac):
    skyiac.write(".skyiac.yaml", {"environments": {"prod": {}}})
    skyiac("up", skyiac.write("t.yaml", local_task("t", run="true")), "--secret", "A=swordfish", "-y", *PROD)
    skyiac.write(".skyiac.yaml", {"environments": {"prod": {"policy": {"require_saved_plan": True}}}})

    assert "--reason" in skyiac("down", "t", "-y", *PROD, code=1).err
    skyiac("down", "t", "-y", "--reason", "swordfish has leaked", *PROD)
    assert skyiac.json("history", *PROD)[-1]["reason"] == "*** has leaked"
