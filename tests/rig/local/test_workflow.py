"""Runs the workflow's check for an approval, with a `gh` that answers in the forms of GitHub's REST API."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import yaml

from skyiac import cli

WORKFLOW = yaml.safe_load(Path(cli.__file__).with_name("starters").joinpath("workflow.yml").read_text())
GH = '#!/bin/sh\nexec jq -r "$4" "$(dirname "$0")/$(basename "$2")"\n'  # gh api PATH --jq FILTER
RUNS = {
    "7": {"workflow_id": 1, "head_branch": "main", "event": "push"},
    "5": {"workflow_id": 1, "head_branch": "main", "event": "workflow_dispatch"},
    "4": {"workflow_id": 1, "head_branch": "main", "event": "pull_request"},
    "3": {"workflow_id": 1, "head_branch": "other", "event": "workflow_dispatch"},
    "2": {"workflow_id": 2, "head_branch": "main", "event": "push"},
}


def review(state, environment="skyiac-approval"):
    return [{"state": state, "environments": [{"name": environment}]}]


@pytest.mark.parametrize(
    ("approvals", "approved_run", "passes"),
    [
        (review("approved"), "", True),
        ([], "", False),
        (None, "", False),
        (review("rejected"), "", False),
        (review("approved", "another"), "", False),
        *(([], run, run in ("5", "7")) for run in (*RUNS, "404", "../7")),
    ],
)
def test_a_new_plan_is_applied_only_after_a_person_approved_it(tmp_path, approvals, approved_run, passes):
    for name, answer in (RUNS | ({} if approvals is None else {"approvals": approvals})).items():
        (tmp_path / name).write_text(json.dumps(answer))
    (tmp_path / "gh").write_text(GH)
    (tmp_path / "gh").chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "GITHUB_RUN_ID": "7", "APPROVED_RUN": approved_run}
    script = WORKFLOW["jobs"]["apply-after-approval"]["steps"][0]["run"]

    ended = subprocess.run(["bash", "-eo", "pipefail", "-c", script], env=env, capture_output=True)

    assert (ended.returncode == 0) == passes
