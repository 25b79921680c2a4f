import json
import resource
import subprocess
import sys

import pytest

from tests.support.front import found, verdict
from tests.support.oversized import MIB, PAST_A_LIMIT


@pytest.mark.parametrize("case", PAST_A_LIMIT)
def test_a_file_past_a_limit_is_refused_within_500_mb(case, tmp_path):
    code, text = PAST_A_LIMIT[case]
    (tmp_path / "task.yaml").write_text(text)
    result = subprocess.run(
        [sys.executable, "-m", "skyiac", "validate", "--format", "json", str(tmp_path / "task.yaml")],
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (500 * 10**6,) * 2),
    )
    assert result.returncode == 1
    assert [found["code"] for found in json.loads(result.stdout)["files"][0]["diagnostics"]] == [code]


def test_the_limits_themselves_are_allowed():
    assert found("run: " + "x" * (MIB - 5)) == []
    assert found("_metadata: " + "[" * 63 + "]" * 63) == []
    assert found("_metadata: " + "[" * 64 + "]" * 64) == [(1, "too-deep")]


def test_variables_cannot_blow_a_task_up():
    text = f"envs: {{A: {'x' * 400_000}}}\nworkdir: {'$A' * 200_000}\n"
    assert found(text) == [(2, "file-too-large")]


def test_alternatives_cannot_multiply_without_bound():
    accelerators = ", ".join(f"H100:{count}" for count in range(1, 101))
    text = f"resources:\n  accelerators: {{{accelerators}}}\n  any_of: [{'{}, ' * 100}]\n"
    assert found(text) == [(1, "too-many-candidates")]


def test_a_flood_of_one_mistake_hides_no_other():
    codes = [d.code for d in verdict("".join(f"k{n}: 1\n" for n in range(500)) + "num_nodes: 0\n").diagnostics]
    assert codes == ["unknown-key"] * 100 + ["invalid-value", "too-many-problems"]
