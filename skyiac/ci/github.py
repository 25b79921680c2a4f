"""GitHub Actions, through its variables and its REST API."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

from skyiac.ci.forge import Api, Forge, PullRequest, variable
from skyiac.errors import SkyiacError
from skyiac.state.git import query_git

_ARTIFACT = "skyiac-plans"
_APPROVAL = "skyiac-approval"
_BOT = "github-actions[bot]"


class GitHub(Forge):
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._run = variable("GITHUB_RUN_ID")
        self._commit = variable("GITHUB_SHA")
        self.how_to_approve = (
            f"approve the job `approval` of run {self._run}. Where that has no required reviewers, run the workflow by"
            f" hand with `approve-run` set to {self._run}"
        )

    @cached_property
    def _api(self) -> Api:
        url = f"{variable('GITHUB_API_URL')}/repos/{variable('GITHUB_REPOSITORY')}"
        return Api(
            url, variable("GH_TOKEN"), "the job needs the permissions `actions: read` and `pull-requests: write`"
        )

    @cached_property
    def _own_run(self) -> Any:
        return self._api.get(f"/actions/runs/{self._run}")

    def pull_request(self) -> PullRequest:
        event = json.loads(Path(variable("GITHUB_EVENT_PATH")).read_bytes())
        if "pull_request" not in event:
            raise SkyiacError("usage", "this run is not of a pull request", "run `ci review` on `pull_request`")
        if not query_git(self._directory, "rev-parse", "--verify", "--quiet", "HEAD^2"):
            raise SkyiacError("usage", "the checkout lacks the base branch", "check out with `fetch-depth: 0`")
        request = event["pull_request"]
        is_fork = (request["head"]["repo"] or {}).get("full_name") != variable("GITHUB_REPOSITORY")
        is_fork |= variable("GITHUB_ACTOR") == "dependabot[bot]"  # It gets no secrets either.
        return PullRequest(request["number"], query_git(self._directory, "rev-parse", "HEAD^1"), is_fork)

    def merged_request(self, run: str | None) -> int | None:
        commit = self._api.get(f"/actions/runs/{run}")["head_sha"] if run else self._commit
        requests = self._api.pages(f"/commits/{commit}/pulls")
        return next((int(each["number"]) for each in requests if each["merged_at"]), None)

    def reviewed_plans(self, number: int) -> bytes | None:
        head = self._api.get(f"/pulls/{number}")["head"]["sha"]
        path = f"/actions/workflows/{self._own_run['workflow_id']}/runs"
        runs = self._api.pages(path, "workflow_runs", event="pull_request", head_sha=head, status="success")
        newest = max((each["id"] for each in runs), default=None)
        return self._artifact_of(newest) if newest else None

    def approved_plans(self, run: str) -> bytes | None:
        if run == self._run:
            # GitHub makes a missing environment without rules, and its jobs then start at once.
            approved = (each for each in self._api.get(f"/actions/runs/{run}/approvals") if each["state"] == "approved")
            if not any(place["name"] == _APPROVAL for each in approved for place in each["environments"]):
                raise SkyiacError("not-approved", "nobody has approved these plans", self.how_to_approve)
        else:
            found, own = self._api.get(f"/actions/runs/{run}"), self._own_run
            is_ours = all(found[key] == own[key] for key in ("workflow_id", "head_branch"))
            if not (is_ours and found["event"] in ("push", "workflow_dispatch")):
                message = f"run {run} is not one in which this workflow planned {own['head_branch']}"
                raise SkyiacError("not-approved", message, "give the number in the URL of the run whose plans you read")
        return self._artifact_of(run)

    def comment(self, number: int, text: str, *, replaces: str | None = None) -> None:
        path = f"/issues/{number}/comments"
        for each in self._api.pages(path) if replaces else ():
            if (each["user"] or {}).get("login") == _BOT and each["body"].startswith(replaces):
                self._api.call("PATCH", f"/issues/comments/{each['id']}", json={"body": text})
                return
        self._api.call("POST", path, json={"body": text})

    def ask_for_approval(self) -> int:
        _append("GITHUB_OUTPUT", "needs-approval=true\n")
        return 0

    def summarise(self, text: str) -> None:
        _append("GITHUB_STEP_SUMMARY", text)

    def _artifact_of(self, run: object) -> bytes | None:
        found = self._api.pages(f"/actions/runs/{run}/artifacts", "artifacts", name=_ARTIFACT)
        newest = max((each["id"] for each in found if not each["expired"]), default=None)
        return self._api.call("GET", f"/actions/artifacts/{newest}/zip").content if newest else None


def _append(file_variable: str, text: str) -> None:
    with open(variable(file_variable), "a", encoding="utf-8") as file:
        file.write(text)
