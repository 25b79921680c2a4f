"""Policy through the real commands: there is no way round it."""

import pytest

RULES = """
    import pathlib

    class Rules:
        @classmethod
        def validate_and_mutate(cls, request):
            if pathlib.Path("frozen").exists():
                request.reject("all is frozen")
            if request.task:
                request.task.setdefault("envs", {})["TEAM"] = "from-policy"
"""


@pytest.fixture
def user(skyiac):
    skyiac.write("rules/rules.py", RULES)
    skyiac.write("rules/site.yaml", "admin_policy: rules.Rules")
    skyiac.write("task.yaml", "resources: {infra: local}\nrun: echo $TEAM")
    skyiac.write("volume.yaml", "{name: v, type: local-dir}")
    rules = skyiac.cwd / "rules"
    return skyiac.but(env=skyiac.env | {"PYTHONPATH": str(rules), "SKYIAC_SITE_CONFIG": str(rules / "site.yaml")})


@pytest.mark.full
def test_every_command_that_deploys_or_submits_meets_the_policy(user):
    (change,) = user.json("compile", "task.yaml")["policy_changes"]
    assert change == {"policy": "rules.Rules", "path": "envs.TEAM", "before": None, "after": "from-policy"}
    assert "from-policy" in user("up", "task.yaml", "-y").out
    assert "from-policy" in user("exec", "task", "--", "echo $TEAM").out
    user("preview", "task.yaml", "-c", "other", "--save-plan", "saved.json")

    user.write("frozen", "")
    for command in (
        "up task.yaml -y",
        "up --plan saved.json -y",
        "exec task task.yaml",
        "exec task -- true",
        "volumes apply volume.yaml -y",
    ):
        assert "all is frozen" in user(*command.split(), code=1).err, command
    user("validate", "task.yaml")


def test_a_schema_over_the_plan_points_at_the_flag(skyiac):
    skyiac.write(".skyiac.yaml", "local: {cpus: 8}\npolicy: {schema: one.json}")
    skyiac.write("one.json", '{"properties": {"placement": {"properties": {"num_nodes": {"maximum": 1}}}}}')
    skyiac.write("task.yaml", "resources: {infra: local}\nrun: x")
    failure = skyiac.json("compile", "task.yaml", "--num-nodes", "2", code=1)
    assert [(found["code"], found["origin"]) for found in failure["diagnostics"]] == [("policy-schema", "--num-nodes")]
