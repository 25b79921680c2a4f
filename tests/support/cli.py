"""Runs skyiac as a user does: the real command, the real engine and real agents."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path
from textwrap import dedent

import yaml

from skyiac.engine.finder import find_engine
from tests.support.forks import can_fork, run_forked
from tests.support.waiting import eventually


@dataclass(frozen=True)
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def text(self):
        return self.out + self.err


@dataclass(frozen=True)
class Skyiac:
    """One user: a working directory, a `SKYIAC_HOME` and an environment."""

    cwd: Path
    home: Path
    env: dict = field(default_factory=dict)

    def __call__(self, *arguments, code=0, env=None):
        """`code` is the exit code to assert, or None for any."""
        if can_fork(environment := self.environment | (env or {})):
            ended, out, err = run_forked(arguments, self.cwd, environment)
        else:
            process = self.start(*arguments, env=env)
            out, err = process.communicate()
            ended = process.returncode
        assert "Traceback" not in err or "--debug" in arguments, err
        assert code in (None, ended), f"{arguments} gave {ended}:\n{out}\n{err}"
        return Result(ended, out, err)

    def start(self, *arguments, env=None, stdin=subprocess.DEVNULL):
        """Always a new interpreter."""
        return subprocess.Popen(
            [sys.executable, "-m", "skyiac", *map(str, arguments)],
            cwd=self.cwd,
            env=self.environment | (env or {}),
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            start_new_session=True,
        )

    @property
    def environment(self):
        return os.environ | {"SKYIAC_HOME": str(self.home)} | self.env

    def but(self, **changes):
        return replace(self, **changes)

    def write(self, name, content):
        """Text is dedented, and anything else is written as YAML. Gives `name`."""
        path = self.cwd / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(
            dedent(content).lstrip("\n") if isinstance(content, str) else yaml.safe_dump(content, sort_keys=False)
        )
        return name

    def json(self, *arguments, **options):
        return self(*arguments, "--format", "json", **options).json

    def changes(self, *arguments):
        """What a preview would do, as sorted pairs of an operation and the last part of a type token."""
        return sorted(
            (each["op"], each["type"].rpartition(":")[2]) for each in self.json("preview", *arguments)["changes"]
        )

    def jobs(self, cluster):
        return {job["id"]: job for job in self.json("queue", cluster)}

    def await_status(self, cluster, job, status):
        eventually(lambda: self.jobs(cluster)[job]["status"] == status, timeout=180)

    def clusters(self, *arguments):
        return {cluster["name"]: cluster for cluster in self.json("status", *arguments)}

    def volumes(self):
        return {volume["name"]: volume for volume in self.json("volumes", "ls")}

    @property
    def stock_environment(self):
        """For the stock CLI, with skyiac's virtual environment active, on this user's private backend."""
        settings = {
            "PULUMI_BACKEND_URL": f"file://{self.home / 'state'}",
            "PULUMI_HOME": str(self.home / "pulumi"),
            "PULUMI_SKIP_UPDATE_CHECK": "true",
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"], str(find_engine().parent)]),
        }
        if (self.home / "passphrase").exists():
            settings["PULUMI_CONFIG_PASSPHRASE"] = (self.home / "passphrase").read_text()
        return self.environment | settings | self.env

    def pulumi(self, *arguments, code=0):
        command = [find_engine(), "--non-interactive", *arguments]
        ended = subprocess.run(command, cwd=self.cwd, env=self.stock_environment, capture_output=True, text=True)
        assert code in (None, ended.returncode), f"{command} gave {ended.returncode}:\n{ended.stdout}\n{ended.stderr}"
        return Result(ended.returncode, ended.stdout, ended.stderr)

    def node_directories(self):
        return sorted(self.home.glob("nodes/*"))


def local_task(name, **keys):
    return {"name": name, **keys, "resources": {"infra": "local", **keys.get("resources", {})}}


def local_volume(name, **keys):
    return {"name": name, "type": "local-dir", "infra": "local", **keys}


def files_holding(text, *roots):
    return [path for root in roots for path in root.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]
