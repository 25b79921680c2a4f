import pytest
from playwright.sync_api import expect

from skyiac import connect
from tests.rig.dashboard.browser import chromium
from tests.support.dashboard import running_dashboard
from tests.support.network import loopback_only
from tests.support.users import become, lasting_user

_PATIENCE_MILLISECONDS = 60_000


@pytest.fixture(scope="package")
def browser():
    expect.set_options(timeout=_PATIENCE_MILLISECONDS)
    with loopback_only(), chromium() as browser:
        yield browser


@pytest.fixture(scope="package")
def _user(browser, tmp_path_factory):
    """Has the cluster `train`, of two nodes with two GPUs each. Its job 1 has ended."""
    with lasting_user(tmp_path_factory.mktemp("dashboard")) as user:
        user.write(".skyiac.yaml", {"local": {"cpus": 8, "accelerators": {"H100": 2}}})
        user.write("infra/data.yaml", {"name": "data", "type": "local-dir", "infra": "local", "size": "2Gi"})
        task = """
            # <b>The</b> first job.
            resources: {infra: local, accelerators: "H100:2"}
            num_nodes: 2
            volumes: {~/data: data}
            secrets: {TOKEN: canary-secret}
            run: echo hello from $SKYPILOT_NODE_RANK
            """
        user.write("infra/train.yaml", task)
        user("up", "infra", "-y")
        user("wait", "train")
        yield user


@pytest.fixture
def user(_user, monkeypatch):
    return become(_user, monkeypatch)


@pytest.fixture
def client(user):
    with connect("train", directory=user.cwd) as client:
        yield client
        client.wait(client.cancel_all())


@pytest.fixture(scope="package")
def dashboard(_user):
    with running_dashboard(_user) as dashboard:
        yield dashboard


@pytest.fixture
def page(browser):
    """Fails if a script throws, breaks the page's policy, or asks another host for anything."""
    faults = []
    page = browser.new_context(viewport={"width": 1280, "height": 900}).new_page()
    page.set_default_timeout(_PATIENCE_MILLISECONDS)
    page.on("pageerror", faults.append)
    page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
    page.on("request", lambda request: request.url.startswith(("http://127.0.0.1:", "file:")) or faults.append(request))
    yield page
    page.context.close()
    assert faults == []


@pytest.fixture
def visit(page, dashboard):
    return lambda path="": page.goto(f"{dashboard.address}#/{path}")
