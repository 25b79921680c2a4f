"""What `conftest.py` promises of any run, tried on a suite of a few lines."""

import os
import subprocess
import sys

import pytest

from tests.support.pages import ROOT

TIERS = """
import pytest

def test_quick(): ...

@pytest.mark.full
def test_slow(): ...
"""
INTERRUPTS = """
import signal, subprocess

def test_ctrl_c():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
        child.send_signal(signal.SIGINT)
    assert child.returncode == -signal.SIGINT
"""


def run_pytest(directory, *arguments, shell='"$@"'):
    """Returns the exit code and the tests that passed."""
    command = ["bash", "-c", shell, "bash", sys.executable, "-m", "pytest", "-p", "tests.conftest", "-v", *arguments]
    env = os.environ | {"PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": ""}
    ended = subprocess.run(command, cwd=directory, env=env, stdout=subprocess.PIPE, text=True)
    return ended.returncode, [line.split()[0] for line in ended.stdout.splitlines() if " PASSED " in line]


def test_a_test_can_interrupt_a_process_though_the_suite_is_a_shells_background_job(tmp_path):
    (tmp_path / "test_a.py").write_text(INTERRUPTS)
    assert run_pytest(tmp_path, shell='"$@" & wait $!') == (0, ["test_a.py::test_ctrl_c"])


@pytest.mark.full
@pytest.mark.parametrize(
    ("arguments", "code", "passed"),
    [
        (["test_a.py"], 0, ["test_a.py::test_quick"]),
        (["test_a.py", "--full"], 0, ["test_a.py::test_quick", "test_a.py::test_slow"]),
        (["test_a.py", "test_b.py::test_slow"], 0, ["test_a.py::test_quick", "test_b.py::test_slow"]),
        (["-k", "slow"], pytest.ExitCode.NO_TESTS_COLLECTED, []),
    ],
    ids=["default", "full", "named", "empty"],
)
def test_a_full_test_runs_only_on_request_and_an_empty_tier_fails(tmp_path, arguments, code, passed):
    for name in ("test_a.py", "test_b.py"):
        (tmp_path / name).write_text(TIERS)
    assert run_pytest(tmp_path, *arguments) == (code, passed)
