"""Git workdirs, downloads and forwarded ports, on real agents of this machine. Buckets need the rig."""

import base64
import hashlib
import shutil
import socket
import subprocess
import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from skyiac.client.forward import Forward, Route
from skyiac.client.sources import Fetcher
from skyiac.errors import SkyiacError
from skyiac.runtime import binaries
from skyiac.runtime.wire import AgentError
from tests.support.agents import running_cluster
from tests.support.cli import files_holding
from tests.support.files import read_files, write_files
from tests.support.waiting import eventually

needs_git = pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
SECRET = "s3cr:t/@ $(canary)"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("cluster"), 2) as cluster:
        yield cluster


@pytest.fixture
def workdirs(cluster):
    paths = [Path(node.home, "sky_workdir") for node in cluster.nodes]
    for path in paths:
        shutil.rmtree(path)
        path.mkdir()
    return paths


@pytest.fixture
def web():
    """Serves `web.pages`, asks for a login under /private, and notes the logins that it is given."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            login = base64.b64decode(self.headers.get("Authorization", "Basic ").removeprefix("Basic ")).decode()
            server.requests.append((self.path, login))
            page = server.pages.get(self.path, b"")
            self.send_response(401 if self.path.startswith("/private") and not login else 200 if page else 404)
            self.send_header("WWW-Authenticate", "Basic")
            self.send_header("Content-Length", len(page) + (self.path == "/cut"))
            self.end_headers()
            self.wfile.write(page)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.pages, server.requests, server.host = {}, [], f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def commit(tmp_path):
    def git(*arguments):
        who = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        return subprocess.check_output(["git", "-C", tmp_path / "repo", *who, *arguments], text=True).strip()

    def commit(files, tag=None):
        write_files(tmp_path / "repo", files)
        for step in (
            ["init", "-qb", "main"],
            ["add", "-A"],
            ["commit", "-qm", "change"],
            ["tag", tag] if tag else ["tag"],
        ):
            git(*step)
        return git("rev-parse", "HEAD")

    commit.url = f"file://{tmp_path}/repo"
    return commit


def clone(cluster, url, ref=None, **secrets):
    cloned = Fetcher({"git": {"url": url, "ref": ref}, "envs": {}}, secrets).clone(cluster.nodes[0])
    return cluster.sender.send_task([], cloned)


def download(cluster, path, url, **secrets):
    fetcher = Fetcher({"downloads": [{"path": path, "url": url}], "envs": {}}, secrets)
    fetcher.download(cluster.nodes, ())
    return fetcher.notes


@needs_git
@pytest.mark.full
def test_a_branch_a_tag_and_a_commit_are_checked_out_and_results_stay(cluster, workdirs, commit):
    first, second = commit({"v": "1"}), commit({"v": "2"}, tag="two")
    commit({"v": "3"})
    write_files(workdirs[0], {"model.pt": "weights"})
    for ref, version in [(None, "3"), ("two", "2"), (first[:8], "1"), ("main", "3"), (second, "2")]:
        assert clone(cluster, commit.url, ref).notes == ()
        assert [(workdir / "v").read_text() for workdir in workdirs] == [version] * 2
    assert cluster.output("git rev-parse HEAD; git status --short") == f"{second}\n?? model.pt\n"
    assert cluster.client.jobs()[-1].commit == second
    assert (workdirs[0] / "model.pt").exists()


@needs_git
def test_a_checkout_keeps_a_jobs_work_beside_the_file_that_replaces_it(cluster, workdirs, commit):
    commit({"log": ""})
    clone(cluster, commit.url)
    write_files(workdirs[0], {"log": "loss 0.1"})
    commit({"log": "reset"})
    assert "log.conflict-1" in clone(cluster, commit.url).notes[0]
    assert (workdirs[0] / "log.conflict-1").read_text() == "loss 0.1"


@needs_git
def test_a_new_commit_changes_nothing_under_a_running_job(cluster, workdirs, commit):
    commit({"v": "1"})
    clone(cluster, commit.url)
    gate = cluster.gate()
    cluster.until_printed(old := cluster.submit(f"echo started; {gate.wait}; cat v"), "started")
    commit({"v": "2"})
    clone(cluster, commit.url)
    assert cluster.output("cat v") == "2"
    gate.open()
    assert (cluster.ended(old).status, cluster.log(old)) == ("SUCCEEDED", "started\n1")


@needs_git
@pytest.mark.parametrize("ref", ["absent", "abc123", "--upload-pack=touch owned"])
def test_a_ref_that_does_not_exist_is_named(cluster, workdirs, commit, ref):
    commit({"v": "1"})
    with pytest.raises(SkyiacError, match=ref):
        clone(cluster, commit.url, ref)
    assert not list(cluster.root.rglob("owned"))


@needs_git
@pytest.mark.parametrize(("login", "user"), [("", "x-access-token"), ("me:${GIT_TOKEN}@", "me")])
def test_a_token_reaches_the_server_and_no_file_or_message(cluster, workdirs, web, login, user):
    with pytest.raises(SkyiacError, match="cannot check out") as failure:
        clone(cluster, f"http://{login}{web.host}/private.git", GIT_TOKEN=SECRET)
    assert web.requests[-1][1] == f"{user}:{SECRET}"
    assert "canary" not in str(failure.value)
    assert files_holding("canary", cluster.root) == []


def test_a_url_is_fetched_once_to_each_node(cluster, workdirs, web):
    web.pages["/private/a%20b"] = b"data"
    for _ in range(2):
        download(cluster, "in put/$(x)", f"http://me:${{TOKEN}}@{web.host}/private/a b", TOKEN=SECRET)
    assert [read_files(workdir) for workdir in workdirs] == [{"in put/$(x)": "data"}] * 2
    assert web.requests == [("/private/a%20b", f"me:{SECRET}")] * 2


def test_a_new_url_replaces_the_last_download_and_keeps_a_jobs_edit_of_it(cluster, workdirs, web):
    web.pages.update({"/1": b"one", "/2": b"two"})
    download(cluster, "model.pt", f"http://{web.host}/1")
    trained, downloaded_at = workdirs[0] / "model.pt", time.time_ns()
    eventually(lambda: trained.write_text("trained") and trained.stat().st_ctime_ns > downloaded_at)

    notes = download(cluster, "model.pt", f"http://{web.host}/2")

    assert notes == ["model.pt was written by a job, and is kept as model.pt.conflict-1"]
    assert list(map(read_files, workdirs)) == [
        {"model.pt": "two", "model.pt.conflict-1": "trained"},
        {"model.pt": "two"},
    ]


@pytest.mark.parametrize(("page", "why"), [("/cut", "ended early"), ("/${TOKEN}", r"/\*\*\*: HTTP Error 404")])
def test_a_failed_download_leaves_no_file_and_shows_no_secret(cluster, workdirs, web, page, why):
    web.pages["/cut"] = b"half"
    with pytest.raises(SkyiacError, match=why):
        download(cluster, "file", f"http://{web.host}{page}", TOKEN=SECRET)
    assert read_files(workdirs[0]) == {}


@pytest.mark.parametrize(
    ("binary", "kind", "says"), [(binaries.RCLONE, "zip", "rclone v1.73.3"), (binaries.CADDY, "gztar", "v2.11.2 h1:x")]
)
def test_a_binary_is_installed_only_if_its_checksum_is_right(web, tmp_path, binary, kind, says):
    binary, name = binary._replace(releases_url=f"http://{web.host}"), binary.filled(binary.archive)
    release = write_files(tmp_path / "release", {binary.filled(binary.member): f"#!/bin/sh\necho {says}\n"})
    archive = Path(shutil.make_archive(tmp_path / "archive", kind, release)).read_bytes()
    digest = hashlib.new(binary.algorithm, archive).hexdigest()
    web.pages[f"/v{binary.release}/{binary.filled(binary.checksums)}"] = f"{digest}  {name}\n".encode()
    web.pages[f"/v{binary.release}/{name}"] = archive + b"!"
    with pytest.raises(AgentError, match="damaged"):
        binaries.install(binary, str(tmp_path))
    assert binaries.find(binary, str(tmp_path), "") is None
    web.pages[f"/v{binary.release}/{name}"] = archive
    assert binaries.install(binary, str(tmp_path)) == binaries.find(binary, str(tmp_path), "")
    assert binaries.find(binary._replace(oldest=(2, 11, 3)), str(tmp_path), "") is None


def test_a_port_is_forwarded_and_a_closed_one_is_reported(cluster, web):
    web.pages["/"], warnings = b"x" * 1_000_000, []
    with Forward(cluster.nodes[0], Route.parse(f"0:{web.server_port}"), warnings.append) as forward:
        assert urllib.request.urlopen(f"http://127.0.0.1:{forward.local_port}/").read() == web.pages["/"]
        with pytest.raises(SkyiacError, match="cannot listen"):
            Forward(cluster.nodes[0], Route.parse(str(forward.local_port)), warnings.append)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with Forward(cluster.nodes[0], Route(0, *closed.getsockname()), warnings.append) as forward:
            with socket.create_connection(("127.0.0.1", forward.local_port)) as caller:
                assert caller.recv(1) == b""
            assert "Connection refused" in eventually(lambda: warnings)[0]


@pytest.mark.parametrize("text", ["", "web", "70000", "1:0", "1:2:3:x", "-1"])
def test_an_invalid_port_is_refused(text):
    with pytest.raises(SkyiacError, match="not a port to forward"):
        Route.parse(text)
