import re
import stat
from pathlib import Path
from urllib.parse import unquote, urlsplit

import psutil
import pytest

from skyiac.dashboard.access import signature
from skyiac.version import VERSION
from tests.support.dashboard import running_dashboard
from tests.support.users import lasting_user
from tests.support.waiting import eventually

CANCEL = "/api/clusters/none/jobs/1/cancel"


@pytest.fixture(scope="module")
def dashboard(tmp_path_factory):
    with lasting_user(tmp_path_factory.mktemp("access")) as user, running_dashboard(user) as dashboard:
        yield dashboard


@pytest.fixture
def static(dashboard):
    return re.search(r'"(/static/\w+)/app.js"', dashboard.get("/").text)[1]


def test_it_listens_on_loopback_alone(dashboard):
    sockets = psutil.Process(dashboard.process.pid).net_connections()
    assert [tuple(each.laddr) for each in sockets if each.status == "LISTEN"] == [("127.0.0.1", dashboard.port)]


@pytest.mark.parametrize(
    "path", ["/", "/?token=wrong", "/?token=%C3%A9%FF", "/api/health", "/api/overview", "/static/app.js", "/unknown"]
)
def test_a_caller_without_the_token_learns_only_that_it_needs_one(dashboard, path):
    reply = dashboard.request(path)
    said = f"{reply.headers}{reply.text}"
    assert reply.status == 401
    assert "token is needed" in reply.text
    assert [word for word in (VERSION, "skyiac", "aiohttp", "Python", "Set-Cookie") if word in said] == []


def test_the_token_is_taken_from_the_query_or_a_header(dashboard):
    replies = [
        dashboard.request(f"/api/health?token={dashboard.token}"),
        dashboard.request("/api/health", Authorization=f"token {dashboard.token}"),
        dashboard.request("/api/health", Authorization=f"Bearer {dashboard.token}"),
    ]
    assert [reply.json for reply in replies] == [{"status": "ok", "version": VERSION}] * 3


def test_a_signature_opens_its_own_path_and_only_for_reading(dashboard, static):
    signed = f"?signature={signature(dashboard.token, CANCEL)}"
    assert dashboard.request(f"{static}/app.js").status == 200
    assert dashboard.request(f"/api/health?signature={signature(dashboard.token, '/api/health')}").status == 200
    refused = [
        dashboard.request(CANCEL + signed, "POST"),
        dashboard.request(f"/api/health{signed}"),
        dashboard.request(f"/api/health?token={static.rpartition('/')[2]}"),
    ]
    assert [reply.status for reply in refused] == [401] * 3


def test_the_page_may_load_nothing_from_elsewhere_and_sets_no_cookie(dashboard):
    reply = dashboard.request(f"/?token={dashboard.token}")
    assert reply.status == 200
    assert "Set-Cookie" not in reply.headers
    assert reply.headers["Content-Security-Policy"].startswith("default-src 'none'; script-src 'self';")


@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost:9", 200), ("[::1]:9", 200), ("example.test", 403), ("127.0.0.1.example.test:9", 403), ("", 403)],
)
def test_the_host_must_be_loopback(dashboard, host, status):
    assert dashboard.request(f"/api/health?token={dashboard.token}", Host=host).status == status


@pytest.mark.parametrize("origin", ["http://example.test", "http://127.0.0.1:9", "null"])
def test_another_origin_is_refused_though_it_has_the_token(dashboard, origin):
    assert dashboard.request(f"/api/overview?token={dashboard.token}", Origin=origin).status == 403
    assert dashboard.request(f"{CANCEL}?token={dashboard.token}", "POST", Origin=origin).status == 403


@pytest.mark.parametrize("path", ["/../server.py", "/..%2Fserver.py", "/", "/../../api/health"])
def test_only_static_files_are_served(dashboard, static, path):
    assert dashboard.request(static + path).status in (401, 403, 404)


@pytest.mark.parametrize(
    "path", ["/api/clusters/..%2Fup", "/api/clusters/a/jobs?page=0", "/api/clusters/a/timeline?seconds=soon"]
)
def test_a_malformed_request_is_told_why(dashboard, path):
    reply = dashboard.get(path)
    assert (reply.status, list(reply.json["error"])) == (400, ["code", "message", "hint"])


@pytest.mark.parametrize("body", [None, [], {}, {"priority": "1"}, {"priority": 1001}, {"priority": True}])
def test_a_priority_is_a_whole_number_in_range(dashboard, body):
    reply = dashboard.post("/api/clusters/a/jobs/1/priority", body)
    assert (reply.status, "0 to 1000" in reply.json["error"]["message"]) == (400, True)


def test_a_port_in_use_is_named(dashboard, skyiac):
    assert f"cannot listen on port {dashboard.port}" in skyiac("dashboard", "--port", dashboard.port, code=1).err


def test_the_browser_is_handed_a_private_file_and_not_the_token(skyiac, tmp_path):
    browser, asked = tmp_path / "browser", tmp_path / "asked"
    browser.write_text(f'#!/bin/sh\necho "$@" > {asked}\n')
    browser.chmod(0o755)
    with running_dashboard(skyiac, "--port", 0, env={"BROWSER": str(browser)}) as dashboard:
        arguments = eventually(lambda: asked.exists() and asked.read_text().strip())
        redirect = Path(unquote(urlsplit(arguments).path))
        assert dashboard.token not in arguments
        assert dashboard.address in redirect.read_text()
        assert stat.S_IMODE(redirect.stat().st_mode) == 0o600
    assert not redirect.exists()
