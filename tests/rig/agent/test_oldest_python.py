"""The agent on the oldest Python that it supports."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.pages import ROOT

# Read at import: each test has a HOME of its own.
PYTHON = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "skyiac-dev/python-3.8/bin/python"
# Between them they run jobs, workers, a sync of files and a service's front.
BY_DEFAULT = ("agent/test_jobs.py", "agent/test_workers.py", "agent/test_sync.py", "service/test_restarts.py")
IMPORT_ALL = """
import importlib, pkgutil, skyiac.runtime
for module in pkgutil.walk_packages(skyiac.runtime.__path__, "skyiac.runtime."):
    if not module.name.endswith("__main__"):
        print(importlib.import_module(module.name).__name__)
"""


@pytest.fixture(autouse=True)
def _is_installed():
    assert PYTHON.exists(), "Python 3.8 is missing: run tests/rig/agent/install"


def test_every_module_of_the_agent_imports_on_python_3_8():
    ended = subprocess.run([PYTHON, "-B", "-c", IMPORT_ALL], cwd=ROOT, capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (0, "")
    assert "skyiac.runtime.agent" in ended.stdout.split()


def agent_tests():
    others = {f"agent/{path.name}" for path in ROOT.glob("tests/runtime/agent/test_*.py")} - set(BY_DEFAULT) | {
        "service"
    }
    return [*BY_DEFAULT, *(pytest.param(name, marks=pytest.mark.full) for name in sorted(others))]


@pytest.mark.parametrize("name", agent_tests())
def test_the_agents_tests_pass_with_the_agent_on_python_3_8(name, pytestconfig):
    env = os.environ | {"SKYIAC_TEST_AGENT_PYTHON": str(PYTHON), "SKYIAC_TEST_KILLS": "30"}
    tier = ["--full"] if pytestconfig.getoption("--full") else []
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *tier, f"tests/runtime/{name}"]
    ended = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout + ended.stderr
