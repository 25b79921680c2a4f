"""What the stand-ins for GitHub and GitLab share: a real git repository, a REST server, and runners."""

import io
import json
import os
import re
import subprocess
import sys
import threading
import zipfile
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

import yaml

from skyiac import cli

PAGE = 2
"""Fewer than the real ones give, so that every list is paged."""


def starter(name):
    return yaml.safe_load(Path(cli.__file__).with_name("starters").joinpath(name).read_text())


def git(directory, *arguments):
    argv = ["git", "-C", directory, "-c", "user.name=test", "-c", "user.email=test@example.org", *arguments]
    return subprocess.run(argv, check=True, capture_output=True, text=True).stdout.strip()


@dataclass
class Request:
    number: int
    head: str
    is_fork: bool = False
    merge_commit: str | None = None
    comments: list = field(default_factory=list)
    review: "Run | None" = None

    @property
    def said(self):
        return self.comments[-1]["body"]


@dataclass
class Run:
    id: int
    event: str
    sha: str
    actor: str
    request: Request | None = None
    jobs: dict = field(default_factory=dict)
    """The result of each that has run."""
    artifacts: dict = field(default_factory=dict)
    log: str = ""
    is_waiting: bool = False
    is_approved: bool = False
    inputs: dict = field(default_factory=dict)

    @property
    def is_green(self):
        return "failure" not in self.jobs.values()


class Forge:
    """`secrets` has the variables of each of the workflow's environments, and `runner_env` those of every runner."""

    def __init__(self, root, secrets, runner_env=None):
        self.root, self.secrets, self.runner_env = root, secrets, runner_env or {}
        self.origin, self.ids, self.requests, self.runs = root / "origin.git", count(1), {}, {}
        root.mkdir(exist_ok=True)
        git(root, "init", "--quiet", "--bare", "--initial-branch=main", self.origin)
        (root / "bin").mkdir()
        for installer in ("pip", "pipx"):
            (root / "bin" / installer).write_text("#!/bin/sh\n")
            (root / "bin" / installer).chmod(0o755)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _handler_for(self))
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    @property
    def main(self):
        return git(self.origin, "rev-parse", "main")

    def open(self, clone, *, is_fork=False):
        """Makes a pull request of the changes in a clone, which then goes back to main. Its review runs."""
        number = next(self.ids)
        git(clone, "add", "--all")
        git(clone, "commit", "--quiet", "--allow-empty", "--message", f"Change {number}")
        git(clone, "push", "--quiet", "origin", f"HEAD:refs/heads/change-{number}")
        request = self.requests[number] = Request(number, git(clone, "rev-parse", "HEAD"), is_fork)
        self.pull(clone)
        self.review(request)
        return request

    def review(self, request):
        request.review = self.start("pull_request", request.head, request=request)

    def merge(self, request, actor="ann", *, runs=True):
        scratch = self.clone(f"merge-{request.number}")
        git(scratch, "merge", "--quiet", "--no-ff", "--no-edit", request.head)
        git(scratch, "push", "--quiet", "origin", "main")
        request.merge_commit = self.main
        return self.start("push", self.main, actor) if runs else None

    def night(self):
        return self.start("schedule", self.main)

    def start(self, event, sha, actor="ann", **more):
        run = Run(next(self.ids), event, sha, actor, **more)
        self.runs[run.id] = run
        self.advance(run)
        return run

    def clone(self, name):
        git(self.root, "clone", "--quiet", self.origin, name)
        return self.root / name

    def pull(self, clone):
        git(clone, "fetch", "--quiet")
        git(clone, "reset", "--quiet", "--hard", "origin/main")

    def new_runner(self):
        """A machine of its own. It stays, since local nodes live in its home."""
        (runner := self.root / f"runner-{next(self.ids)}").mkdir()
        return runner

    def shell(self, run, runner, script, env):
        path = os.pathsep.join([str(self.root / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]])
        env = (
            os.environ
            | self.runner_env
            | env
            | {"PATH": path, "SKYIAC_HOME": str(runner / "home"), "LOGNAME": "runner"}
        )
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "stdin": subprocess.DEVNULL}
        done = subprocess.run(["bash", "-ec", script], cwd=runner / "work", env=env, text=True, **pipes)
        assert not re.search("Traceback|bug in skyiac", done.stdout), done.stdout
        run.log += done.stdout
        return done.returncode

    def write_comment(self, request, body, **author):
        request.comments.append({"id": next(self.ids), "body": body, **author})
        return request.comments[-1]

    def edit_comment(self, comment_id, body):
        (found,) = (each for one in self.requests.values() for each in one.comments if each["id"] == comment_id)
        found["body"] = body
        return found


def zipped(directory, prefix=""):
    if not directory.exists():
        return None
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for file in directory.iterdir():
            archive.write(file, prefix + file.name)
    return content.getvalue()


def _handler_for(forge):
    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            url = urlsplit(self.path)
            query, body = dict(parse_qsl(url.query)), self.rfile.read(int(self.headers["Content-Length"] or 0))
            if self.headers["Authorization"] != "Bearer token":
                return self.send_error(401)
            for route, handle in forge.routes().items():
                if found := re.fullmatch(route, f"{self.command} {url.path}"):
                    words = (int(word) if word.isdecimal() and len(word) < 9 else word for word in found.groups())
                    try:
                        return self.send(handle(*words, **(json.loads(body) if body else query)), url.path, query)
                    except LookupError:
                        break
            return self.send_error(404)

        def send(self, reply, path, query):
            key, items = reply if isinstance(reply, tuple) else (None, reply)
            self.send_response(200)
            if isinstance(items, list) and "per_page" in query:
                page = int(query.get("page", 1))
                if items[page * PAGE :]:
                    self.send_header("Link", f'<{forge.url}{path}?{urlencode(query | {"page": page + 1})}>; rel="next"')
                items = items[(page - 1) * PAGE : page * PAGE]
            self.end_headers()
            self.wfile.write(items if isinstance(items, bytes) else json.dumps({key: items} if key else items).encode())

        do_GET = do_POST = do_PATCH = do_PUT = answer  # noqa: N815

        def log_message(self, *_):
            pass

    return Handler
