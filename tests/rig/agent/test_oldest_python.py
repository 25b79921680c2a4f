import os
import subprocess
import sys
from pathlib import Path

import pytest

# Read at import: each test has a HOME of its own.
PYTHON = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "skyiac-dev/python-3.8/bin/python"
AGENT_TESTS = sorted((Path(__file__).parents[2] / "runtime/agent").glob("test_*.py"))


@pytest.mark.parametrize("tests", AGENT_TESTS, ids=lambda path: path.stem)
def test_the_agents_tests_pass_with_the_agent_on_python_3_8(tests):
    assert PYTHON.exists(), "Python 3.8 is missing: run tests/rig/agent/install"
    env = os.environ | {"SKYIAC_TEST_AGENT_PYTHON": str(PYTHON), "SKYIAC_TEST_KILLS": "30"}
    command = [sys.executable, "-m", "pytest", "--quiet", "-p", "no:cacheprovider", tests]
    ended = subprocess.run(command, env=env, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout + ended.stderr
