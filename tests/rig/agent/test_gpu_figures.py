"""GPU figures from a stand-in for NVML to Prometheus's own checker."""

import subprocess
from pathlib import Path

import pytest

from skyiac.cli import prometheus
from skyiac.runtime.usage.nvml import Nvml
from tests.rig.hosts.lab import CACHE
from tests.support.agents import running_cluster
from tests.support.workloads import MIB

NVML = CACHE.parent / "nvml/targets/x86_64-linux"
PROMTOOL = CACHE.parent / "agent/usr/bin/promtool"


def build_stand_in(directory, *options):
    source, library = Path(__file__).with_name("nvml.c"), directory / "libnvidia-ml.so.1"
    subprocess.run(
        ["gcc", "-shared", "-fPIC", "-Werror", f"-I{NVML}/include", *options, source, "-o", library], check=True
    )
    return str(directory)


@pytest.mark.parametrize(
    ("options", "used", "processes"),
    [((), 70000, {11: 69000 * MIB}), (["-DOLD_DRIVER"], 70500, {})],
    ids=["new", "old"],
)
def test_nvml_is_read_as_its_header_declares_it(tmp_path, options, used, processes):
    assert Nvml.load([build_stand_in(tmp_path, *options)]).read(with_processes=True) == [
        ("0", "GPU-0", 87, used * MIB, 81559 * MIB, processes),
        ("1", "GPU-1", None, None, None, {}),
    ]


def test_nvidias_stub_which_has_no_driver_is_passed_over(tmp_path):
    (tmp_path / "libnvidia-ml.so.1").symlink_to(NVML / "lib/stubs/libnvidia-ml.so")
    (other := tmp_path / "other").mkdir()
    assert len(Nvml.load([str(tmp_path), build_stand_in(other)]).read(with_processes=False)) == 2


def test_a_jobs_gpu_reaches_prometheus_whatever_its_name(tmp_path):
    with running_cluster(tmp_path, gpus=2, node={"env": {"LD_LIBRARY_PATH": build_stand_in(tmp_path)}}) as cluster:
        name = 'a "b"\n\\c} 1 é\udcff'
        cluster.until_printed(cluster.submit("echo on; sleep 1000", accelerator_count=1, name=name, user="u"), "on")
        text = prometheus.render(cluster.client.usage())
    labels = r'{cluster="test",job_id="1",job_name="a \"b\"\n\\c} 1 é?",user="u"}'
    assert f"\nskyiac_job_gpu_utilization_ratio{labels} 0.87\n" in text
    checked = subprocess.run([PROMTOOL, "check", "metrics"], input=text, capture_output=True, text=True, check=False)
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")
