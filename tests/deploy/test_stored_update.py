"""What the commands that need no task file leave as the last `up` had it."""

import pytest

from tests.support.cli import local_task
from tests.support.states import edit_stack
from tests.support.team import two_users


@pytest.mark.full
def test_a_teammates_autostop_changes_no_owner_and_outlasts_the_next_up(skyiac, tmp_path):
    first, second = two_users(skyiac, f"file://{tmp_path / 'backend'}")
    first.write("infra/t.yaml", local_task("c"))
    first("up", "infra", "-y")

    second("autostop", "c", "-i", "30")

    assert first.clusters()["c"]["made_by"].startswith("first@")
    assert "is left" in second("down", "*", "-y").err
    assert first.changes("infra") == []
    assert first.clusters()["c"]["autostop"]["idle_minutes"] == 30


@pytest.mark.full
def test_rerun_submits_again_after_another_command_has_failed(skyiac):
    skyiac("up", skyiac.write("t.yaml", local_task("c", run="true")), "-y", "--rerun")
    skyiac("autostop", "c", "-i", "30")
    # As when a command fails after its first step, which writes the record.
    edit_stack(skyiac, "c", lambda record, outputs: record.update(run="never-finished"))

    assert skyiac.json("up", "t.yaml", "-y", "--rerun")["jobs"] == {"c": [2]}
