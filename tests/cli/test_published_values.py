"""A comment shows what the files say, and nothing that a flag or an env file gave."""

import pytest

from tests.support.cli import files_holding

TASK = """
    resources: {infra: local}
    envs: {FOLDER: plain, RATE: '1', MAX_TOKENS: '%s'}
    file_mounts:
      ~/in/$FOLDER/: data
      ~/shard$RATE: data
    run: 'true'
"""
POLICY = """
    class Rules:
        def validate_and_mutate(self, request):
            envs = request.task["envs"]
            envs["TAG"] = "of-" + envs.pop("LABEL", "nobody")
"""


@pytest.mark.full
def test_no_given_value_is_in_a_comment_and_no_credential_in_a_plan(skyiac):
    skyiac.write("rules.py", POLICY)
    skyiac.write("data", "x")
    config = skyiac.cwd / skyiac.write("user.yaml", "admin_policy: rules.Rules")
    user = skyiac.but(env={"SKYIAC_USER_CONFIG": str(config), "PYTHONPATH": str(skyiac.cwd)})
    user.write("a.env", "FOLDER=given-a\nLABEL=given-b\nEXTRA=given-c\nTOKEN=c4nary\nDB=redis://:c4nary@db\n")
    user("up", user.write("t.yaml", TASK % 5), "-y", "-d", "--env-file", "a.env", "--env", "RATE=77")
    user.write("t.yaml", TASK % 6)
    user.write("a.env", "FOLDER=given-d\nLABEL=given-e\nNEW=given-f\nTOKEN=c4nary2\nDB=redis://:c4nary@db\n")

    flags = ("--env-file", "a.env", "--env", "RATE=88", "--save-plan", "plan.json")
    with_flags = user("preview", "t.yaml", "--format", "markdown", *flags).out
    without = user("preview", "t.yaml", "--format", "markdown").out

    assert [value for value in ("given-", "c4nary", "77", "88") if value in with_flags + without] == []
    assert all(text in with_flags for text in ("envs.NEW is added", "envs.RATE changed", "~/shard$RATE", "→ 6"))
    assert "~/in/plain is added" in without
    assert files_holding("c4nary", user.cwd, user.home) == [user.cwd / "a.env"]
