"""A stand-in for GitHub that runs the starter workflow's own jobs and steps."""

import json
import re

from tests.support.forges.base import Forge, git, starter, zipped

WORKFLOW = starter("workflow.yml")
_REPOSITORY = "team/research"
_WORD = re.compile(r"'[^']*'|cancelled\(\)|[a-z][\w.-]*|&&|\|\||!(?!=)", re.IGNORECASE)


def evaluate(expression, context):
    """Those of GitHub's expressions that the workflow has."""
    same = {"&&": " and ", "||": " or ", "!": " not ", "cancelled()": "False"}

    def python(found):
        return same.get(word := found[0]) or (word if word[0] == "'" else repr(context.get(word, "")))

    return eval(_WORD.sub(python, expression.removeprefix("${{").removesuffix("}}")).strip())


def filled(text, context):
    return re.sub(r"\$\{\{.*?\}\}", lambda found: str(evaluate(found[0], context)), str(text))


class GitHub(Forge):
    has_reviewers = True

    def approve(self, run):
        assert run.is_waiting
        run.is_waiting, run.is_approved = False, True
        self.advance(run)
        return run

    def dispatch(self, **inputs):
        return self.start("workflow_dispatch", self.main, inputs=inputs)

    def advance(self, run):
        for name, job in WORKFLOW["jobs"].items():
            if name in run.jobs:
                continue
            if not evaluate(job["if"], self._context(run)):
                run.jobs[name] = "skipped"
            elif job["environment"] == "skyiac-approval" and self.has_reviewers and not run.is_approved:
                run.is_waiting = True
                return
            else:
                run.jobs[name] = self._run_job(run, job)

    def _context(self, run):
        return {
            "github.event_name": run.event,
            "github.ref": f"refs/pull/{run.request.number}/merge" if run.request else "refs/heads/main",
            "github.run_id": run.id,
            "github.token": "token",
            "needs.apply.outputs.needs-approval": run.inputs.get("needs-approval", ""),
            "inputs.approve-run": run.inputs.get("approve_run", ""),
            **{f"needs.{name}.result": result for name, result in run.jobs.items()},
        }

    def _run_job(self, run, job):
        runner, request, result = self.new_runner(), run.request, "success"
        (runner / "work").mkdir()
        secrets = {} if request and request.is_fork else self.secrets.get(job["environment"], {})
        context = self._context(run) | {f"secrets.{name}": value for name, value in secrets.items()}
        context["runner.temp"] = str(runner)
        head = request and {"repo": {"full_name": "other/research" if request.is_fork else _REPOSITORY}}
        (runner / "event").write_text(
            json.dumps({"pull_request": {"number": request.number, "head": head}} if head else {})
        )
        given = {"ACTIONS": "true", "API_URL": self.url, "REPOSITORY": _REPOSITORY, "RUN_ID": run.id, "SHA": run.sha}
        given |= {"ACTOR": run.actor, **{key: runner / key for key in ("OUTPUT", "STEP_SUMMARY")}}
        own = {f"GITHUB_{key}": str(value) for key, value in (given | {"EVENT_PATH": runner / "event"}).items()}
        for step in (step for step in job["steps"] if result == "success" or "if" in step):
            if "run" in step:
                env = {name: filled(value, context) for name, value in (WORKFLOW["env"] | step.get("env", {})).items()}
                result = (
                    "failure"
                    if self.shell(run, runner, step["run"], own | env | {"RUNNER_TEMP": str(runner)})
                    else result
                )
            elif step["uses"].startswith("actions/checkout@"):
                git(runner, "clone", "--quiet", self.origin, "work")
                if "ref" not in step["with"]:
                    git(runner / "work", "merge", "--quiet", "--no-ff", "--no-edit", run.sha)
            elif content := zipped(runner / filled(step["with"]["path"], context)):
                run.artifacts = {step["with"]["name"]: content}
        if (runner / "OUTPUT").exists():
            run.inputs = run.inputs | dict(line.split("=") for line in (runner / "OUTPUT").read_text().split())
        return result

    def routes(self):
        def run_json(run):
            branch = f"change-{run.request.number}" if run.request else "main"
            return {"id": run.id, "workflow_id": 1, "event": run.event, "head_sha": run.sha, "head_branch": branch}

        def runs(_, event, head_sha, status, **__):
            found = (run for run in self.runs.values() if (run.event, run.sha) == (event, head_sha))
            return "workflow_runs", [run_json(run) for run in found if run.is_green == (status == "success")]

        def pulls(sha, **_):
            found = (each for each in self.requests.values() if each.merge_commit == sha)
            return [{"number": each.number, "merged_at": "2026-01-01T00:00:00Z"} for each in found]

        approval = {"state": "approved", "environments": [{"name": "skyiac-approval"}]}
        bot, own = {"login": "github-actions[bot]"}, f"/repos/{_REPOSITORY}"
        return {
            rf"GET {own}/actions/runs/(\d+)": lambda run: run_json(self.runs[run]),
            rf"GET {own}/actions/runs/(\d+)/approvals": lambda run: [approval] * self.runs[run].is_approved,
            rf"GET {own}/actions/runs/(\d+)/artifacts": lambda run, name, **_: (
                "artifacts",
                [{"id": run, "expired": False}] * (name in self.runs[run].artifacts),
            ),
            rf"GET {own}/actions/artifacts/(\d+)/zip": lambda run: next(iter(self.runs[run].artifacts.values())),
            rf"GET {own}/actions/workflows/(\d+)/runs": runs,
            rf"GET {own}/commits/(\w+)/pulls": pulls,
            rf"GET {own}/pulls/(\d+)": lambda number: {"head": {"sha": self.requests[number].head}},
            rf"GET {own}/issues/(\d+)/comments": lambda number, **_: self.requests[number].comments,
            rf"POST {own}/issues/(\d+)/comments": lambda number, body: self.write_comment(
                self.requests[number], body, user=bot
            ),
            rf"PATCH {own}/issues/comments/(\d+)": self.edit_comment,
        }
