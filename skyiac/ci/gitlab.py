"""GitLab CI, through its variables and its REST API."""

import subprocess
from functools import cached_property
from pathlib import Path

from skyiac.ci.forge import Api, Forge, PullRequest, variable
from skyiac.errors import SkyiacError
from skyiac.state.git import query_git

_REVIEW_JOB, _APPLY_JOB = "skyiac-review", "skyiac-apply"
_WAITS_FOR_APPROVAL = 3
"""The pipeline allows this exit code, and shows the job with a warning."""


class GitLab(Forge):
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._project = variable("CI_PROJECT_ID")
        self._commit = variable("CI_COMMIT_SHA")
        self.how_to_approve = f"run the job `skyiac-approve` of pipeline {variable('CI_PIPELINE_ID')}"

    @cached_property
    def _api(self) -> Api:
        needs = "SKYIAC_GITLAB_TOKEN must be a project access token with the scope `api` and the role Reporter"
        return Api(variable("CI_API_V4_URL"), variable("SKYIAC_GITLAB_TOKEN"), needs)

    def pull_request(self) -> PullRequest:
        """GitLab checks out the branch alone, which lacks the files that were merged since it began."""
        url = f"{variable('CI_MERGE_REQUEST_PROJECT_URL')}.git"
        is_fork = variable("CI_MERGE_REQUEST_SOURCE_PROJECT_ID") != variable("CI_MERGE_REQUEST_PROJECT_ID")
        is_elsewhere = self._project != variable("CI_MERGE_REQUEST_PROJECT_ID")
        branch = variable("CI_MERGE_REQUEST_TARGET_BRANCH_NAME")
        self._git("fetch", url if is_elsewhere else "origin", f"refs/heads/{branch}")
        base = query_git(self._directory, "rev-parse", "FETCH_HEAD")
        self._git("-c", "user.name=skyiac", "-c", "user.email=skyiac@invalid", "merge", "--no-edit", base)
        return PullRequest(int(variable("CI_MERGE_REQUEST_IID")), base, is_fork)

    def merged_request(self, run: str | None) -> int | None:
        requests = self._api.pages(f"/projects/{self._project}/repository/commits/{self._commit}/merge_requests")
        return next((int(each["iid"]) for each in requests if each["state"] == "merged"), None)

    def reviewed_plans(self, number: int) -> bytes | None:
        path = f"/projects/{self._project}/merge_requests/{number}"
        pipeline = self._api.get(path)["head_pipeline"]
        is_own = pipeline and str(pipeline["project_id"]) == self._project
        return self._artifact_of(pipeline["id"], _REVIEW_JOB, "success") if is_own else None

    def approved_plans(self, run: str) -> bytes | None:
        if run != variable("CI_PIPELINE_ID") or variable("CI_JOB_MANUAL") != "true":
            raise SkyiacError("not-approved", "nobody has approved these plans", self.how_to_approve)
        return self._artifact_of(run, _APPLY_JOB, "failed")

    def comment(self, number: int, text: str, *, replaces: str | None = None) -> None:
        path = f"/projects/{self._project}/merge_requests/{number}/notes"
        own = replaces and self._api.get("/user")["id"]
        for each in self._api.pages(path) if replaces else ():
            if each["author"]["id"] == own and each["body"].startswith(replaces):
                self._api.call("PUT", f"{path}/{each['id']}", json={"body": text})
                return
        self._api.call("POST", path, json={"body": text})

    def ask_for_approval(self) -> int:
        return _WAITS_FOR_APPROVAL

    def _artifact_of(self, pipeline: object, name: str, status: str) -> bytes | None:
        for job in self._api.pages(f"/projects/{self._project}/pipelines/{pipeline}/jobs"):
            if (job["name"], job["status"]) == (name, status) and job.get("artifacts_file"):
                return self._api.call("GET", f"/projects/{self._project}/jobs/{job['id']}/artifacts").content
        return None

    def _git(self, *arguments: str) -> None:
        if subprocess.run(["git", "-C", self._directory, *arguments], capture_output=True, check=False).returncode:
            hint = "resolve its conflicts, and check out with `GIT_DEPTH: 0`"
            raise SkyiacError("merge-failed", "the target branch cannot be merged into this one", hint)
