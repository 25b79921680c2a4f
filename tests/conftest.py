import os
import signal

import pytest
from hypothesis import HealthCheck, settings

from tests.support.cli import Skyiac
from tests.support.processes import kill, processes_under

pytest.register_assert_rewrite(
    "tests.rig.services", "tests.rig.groups", "tests.rig.rotation", "tests.support.maintenance"
)

_CLOUD_PREFIXES = ("AWS_", "GOOGLE_", "GCLOUD_", "CLOUDSDK_", "NEBIUS_", "RUNPOD_")

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")
# A shell's background job ignores SIGINT, and so would every process that a test means to interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
# A controller would act behind a test's back. One that wants it says so, with `with_controller`.
os.environ["SKYIAC_NO_CONTROLLER"] = "1"


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the tests that are marked `full`")


def pytest_collection_modifyitems(config, items):
    """Leaves out the tests marked `full`, unless named by node id. If none is left, pytest fails with exit code 5."""
    if config.getoption("--full"):
        return
    named = tuple(os.path.abspath(argument) for argument in config.args if "::" in argument)

    def runs(item):
        return not item.get_closest_marker("full") or f"{item.path}::{item.nodeid.partition('::')[2]}".startswith(named)

    config.hook.pytest_deselected(items=[item for item in items if not runs(item)])
    items[:] = filter(runs, items)


@pytest.fixture(autouse=True)
def _own_home(tmp_path_factory, monkeypatch):
    """No test reads or writes the files of whoever runs it."""
    home = tmp_path_factory.mktemp("home")
    for name in os.environ:
        if name.startswith(("SKYPILOT_", "PULUMI_", "KUBECONFIG", "KUBERNETES_", *_CLOUD_PREFIXES)):
            monkeypatch.delenv(name)
    for name in ("GITHUB_ACTOR", "GITHUB_SHA", "GITLAB_USER_LOGIN", "CI_COMMIT_SHA"):
        monkeypatch.delenv(name, raising=False)
    for layer in ("USER", "PROJECT"):
        monkeypatch.delenv(f"SKYIAC_{layer}_CONFIG", raising=False)
    monkeypatch.setenv("SKYIAC_SITE_CONFIG", os.devnull)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")  # The tests may run on EC2.
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("SKYIAC_HOME", str(home / ".skyiac"))


@pytest.fixture
def skyiac(tmp_path, monkeypatch):
    """A user in an empty directory. Whatever the test leaves running under `tmp_path` is ended."""
    if not os.environ.get("SKYIAC_PULUMI"):
        pytest.fail("tests never download an engine: name one in SKYIAC_PULUMI, as `./dev test` does")
    monkeypatch.setenv("PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION", "true")
    monkeypatch.setenv("SKYIAC_HOME", str(tmp_path / "home"))
    (tmp_path / "work").mkdir()
    yield Skyiac(tmp_path / "work", tmp_path / "home")
    while left := processes_under(tmp_path):
        kill(left)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"in CI a missing piece fails: {report.longrepr[2]}"
    return report
