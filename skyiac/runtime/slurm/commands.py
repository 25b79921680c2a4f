"""Runs Slurm's commands, and reads the user's jobs."""

from __future__ import annotations

import json
import os
import re
import time
from contextlib import suppress
from typing import Mapping, NamedTuple

from skyiac.runtime import programs
from skyiac.runtime.directory import read_text, write_durably
from skyiac.runtime.wire import AgentError

_KEPT = ("PATH", "LD_LIBRARY_PATH", "SLURM_CONF", "SLURM_CONF_SERVER")
_FIELDS = ("JobID", "State", "Reason", "RestartCnt", "StartTime", "EndTime", "PreemptTime", "Name")
_TIMEOUT = 120
_STATUS_TIMEOUT = 20


class Job(NamedTuple):
    id: str
    state: str
    reason: str
    restarts: int
    starts_at: int | None
    """Slurm's estimate, while the job is pending."""
    ends_at: int | None
    is_preempted: bool
    name: str


class Slurm:
    def __init__(self, env: Mapping[str, str]) -> None:
        self.env = {name: env[name] for name in _KEPT if name in env}
        """What finds Slurm. A user's other variables may hold secrets, or change what a command does and prints."""

    def run(self, *argv: str, stdin: str = "", timeout: float = _TIMEOUT) -> str:
        env = {**self.env, "HOME": programs.login_home(), "SLURM_TIME_FORMAT": "%s"}
        done = programs.run(argv, env, input=stdin, timeout=timeout)
        if done.returncode:
            lines = (line.split("error: ", 1)[-1] for line in done.stderr.splitlines() if line.strip())
            raise AgentError("slurm-error", f"{argv[0]}: {'; '.join(lines) or 'it gave no reason'}")
        return done.stdout

    def cluster_name(self) -> str:
        found = re.search(r"^ClusterName\s*= (.*)", self.run("scontrol", "show", "config"), re.MULTILINE)
        return found[1] if found else ""

    def table(self, command: str, fields: tuple[str, ...], *options: str, timeout: float = _TIMEOUT) -> list[list[str]]:
        """Rows of `squeue` or `sinfo`, whose JSON changes between releases. Only the last field may be free text."""
        columns = ",".join(f"{name}:|" for name in fields)
        text = self.run(command, "--noheader", f"--Format={columns}", *options, timeout=timeout)
        rows = (line[:-1].split("|", len(fields) - 1) for line in text.splitlines())
        return [row for row in rows if len(row) == len(fields)]

    def jobs(self, timeout: float = _TIMEOUT) -> list[Job]:
        """The user's jobs that have not ended, oldest first."""
        jobs = [
            Job(job_id, state, reason, int(restarts), _time(start), _time(end), bool(_time(preempted)), name)
            for job_id, state, reason, restarts, start, end, preempted, name in self.table(
                "squeue", _FIELDS, "--all", f"--user={os.getuid()}", timeout=timeout
            )
            if job_id.isdigit() and restarts.isdigit()
        ]
        return sorted(jobs, key=lambda job: int(job.id))

    def recent_jobs(self, cache: str, since: float) -> list[Job]:
        """`jobs` as of `since` or later. All of a user's clusters and commands share one `squeue` through `cache`."""
        with suppress(ValueError, LookupError, TypeError):
            cached = json.loads(read_text(cache) or "")
            if since <= cached["at"] <= time.time():
                return [Job(*job) for job in cached["jobs"]]
        asked_at, jobs = time.time(), self.jobs(_STATUS_TIMEOUT)
        with suppress(OSError):
            write_durably(cache, json.dumps({"at": asked_at, "jobs": jobs}).encode())
        return jobs


def _time(text: str) -> int | None:
    return int(text) if text.isdigit() else None
