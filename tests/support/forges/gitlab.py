"""A stand-in for GitLab that runs the starter pipeline's own jobs."""

import re

from tests.support.forges.base import Forge, git, starter, zipped

PIPELINE = starter("gitlab-ci.yml")
_SOURCES = {"pull_request": "merge_request_event", "push": "push", "schedule": "schedule"}


def _job(name):
    job = PIPELINE[name]
    return (_job(job["extends"]) if "extends" in job else {}) | job


class GitLab(Forge):
    def approve(self, run):
        run.is_waiting, run.is_approved = False, True
        self.advance(run)
        return run

    def advance(self, run):
        variables = self._variables(run)
        for name in (name for name in PIPELINE if name[0] != "." and name not in run.jobs):
            (rule,) = (job := _job(name))["rules"]
            holds = eval(
                re.sub(r"\$(\w+)", lambda found: repr(variables.get(found[1])), rule["if"]).replace("&&", "and")
            )
            if holds and (rule.get("when") != "manual" or run.is_approved):
                self._run_job(run, name, job, variables | ({"CI_JOB_MANUAL": "true"} if "when" in rule else {}))

    def _variables(self, run):
        variables = {
            "API_V4_URL": self.url, "PROJECT_ID": 1, "PIPELINE_ID": run.id, "COMMIT_SHA": run.sha,
            "DEFAULT_BRANCH": "main", "PIPELINE_SOURCE": _SOURCES[run.event],
        }  # fmt: skip
        if request := run.request:
            own = {"IID": request.number, "PROJECT_ID": 1, "SOURCE_PROJECT_ID": 1 + request.is_fork}
            own |= {"TARGET_BRANCH_NAME": "main", "PROJECT_URL": self.origin.with_suffix("")}
            variables |= {f"MERGE_REQUEST_{name}": value for name, value in own.items()}
        else:
            variables["COMMIT_BRANCH"] = "main"
        return {f"CI_{name}": str(value) for name, value in variables.items()}

    def _run_job(self, run, name, job, variables):
        git(runner := self.new_runner(), "clone", "--quiet", self.origin, "work")
        git(runner / "work", "checkout", "--quiet", "--detach", run.sha)
        env = variables | job["variables"] | {"GITLAB_CI": "true", "GITLAB_USER_LOGIN": run.actor}
        env |= self.secrets[job["environment"]["name"]] | {"SKYIAC_GITLAB_TOKEN": "token"}
        code = self.shell(run, runner, "\n".join([*job["before_script"], job["script"]]), env)
        is_allowed = code in job.get("allow_failure", {}).get("exit_codes", ())
        run.jobs[name] = "success" if code == 0 else "warning" if is_allowed else "failure"
        run.is_waiting |= is_allowed
        (path,) = job["artifacts"]["paths"]
        run.artifacts[name] = zipped(runner / "work" / path, f"{path}/")

    def routes(self):
        def jobs(run, **_):
            found = self.runs[run]
            return [
                {"id": 100 * run + at, "name": name, "status": "success" if result == "success" else "failed"}
                | ({"artifacts_file": {"filename": "artifacts.zip"}} if found.artifacts[name] else {})
                for at, (name, result) in enumerate(found.jobs.items())
            ]

        def merged(sha, **_):
            return [
                {"iid": each.number, "state": "merged"} for each in self.requests.values() if each.merge_commit == sha
            ]

        own, notes = "/projects/1", r"/projects/1/merge_requests/(\d+)/notes"
        return {
            "GET /user": lambda: {"id": 7},
            rf"GET {own}/repository/commits/(\w+)/merge_requests": merged,
            rf"GET {own}/merge_requests/(\d+)": lambda number: {
                "head_pipeline": {"id": self.requests[number].review.id, "project_id": 1}
            },
            rf"GET {own}/pipelines/(\d+)/jobs": jobs,
            rf"GET {own}/jobs/(\d+)/artifacts": lambda job: list(self.runs[job // 100].artifacts.values())[job % 100],
            f"GET {notes}": lambda number, **_: self.requests[number].comments,
            f"POST {notes}": lambda number, body: self.write_comment(self.requests[number], body, author={"id": 7}),
            rf"PUT {notes}/(\d+)": lambda _, note, body: self.edit_comment(note, body),
        }
