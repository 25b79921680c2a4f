import re
from pathlib import Path

import pytest

from skyiac.compiler.front.job_variables import RESERVED, RESERVED_WITH_GPUS
from skyiac.runtime.head import launch_commands
from tests.support.front import found, only, task


def test_each_variable_that_the_agent_sets_is_accounted_for():
    named = set(re.findall(r'"((?:SKYPILOT|SKYIAC|CUDA)_\w+)"', Path(launch_commands.__file__).read_text()))
    assert named == RESERVED | RESERVED_WITH_GPUS | {"SKYPILOT_TASK_ID"}  # A job's own task id is honoured.


@pytest.mark.parametrize("name", sorted(RESERVED))
def test_a_value_that_would_be_overridden_gets_a_warning(name):
    assert (
        found(f"envs: {{{name}: a}}", "warning") == found(f"secrets: {{{name}: a}}", "warning") == [(1, "reserved-env")]
    )
    assert only("run: go", "warning", envs={name: "3"}).span.origin == f"--env {name}"
    assert only("run: go", "warning", secrets={name: "3"}).span.origin == f"--secret {name}"


def test_the_visible_devices_are_the_jobs_own_unless_it_reserves_gpus():
    text = "envs: {CUDA_VISIBLE_DEVICES: '3', CUDA_DEVICE_ORDER: PCI_BUS_ID}"
    assert found(text, "warning") == []
    assert "`CUDA_VISIBLE_DEVICES`" in only(text, "warning", gpus="L4").message


@pytest.mark.parametrize(
    "env", ["PATH: /opt/x:$PATH", "PATH: /opt/x", "OUT: ${HOME}/out", "OUT: ~/out", "a: x\n  b: $a/y", "A: $ELSEWHERE"]
)
def test_a_value_that_expects_a_shell_gets_a_warning(env):
    assert only(f"envs:\n  {env}", "warning").code == "env-not-expanded"


@pytest.mark.parametrize("value", ["costs $5", "make -j$(nproc)", "^a$", "a~b", "$x + $y"])
def test_other_dollars_and_tildes_get_none(value):
    assert found(f"envs: {{A: '{value}'}}", "warning") == []


def test_a_count_alone_cannot_size_a_cluster():
    assert "`L4:2`" in only("run: go", gpus="2").hint
    assert task("resources: {accelerators: L4}", gpus="0").candidates[0].accelerators is None
