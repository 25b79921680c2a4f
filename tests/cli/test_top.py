"""`top`."""

import os
import pty
import re
import signal
import subprocess
import sys
from datetime import datetime, timezone

import pytest

from skyiac.cli import prometheus
from skyiac.cli.commands.top import _lines
from skyiac.cli.main import run
from skyiac.client.usage import ClusterUsage, GpuUsage, NodeUsage, RunningJobUsage
from skyiac.deploy.clusters import connection as clusters
from tests.support.agents import running_cluster
from tests.support.cli import Result, local_task
from tests.support.workloads import hold

GIB = 1 << 30


def large_cluster(jobs=1):
    gpus = [
        GpuUsage(str(index), "A100-80GB", 100, 79 * GIB, 80 * GIB, list(range(99_990, 99_999))) for index in range(8)
    ]
    nodes = [
        NodeUsage(0, "10.128.100.200", None, 207.5, 208, 1800 * GIB, 1872 * GIB, 60 * GIB, gpus),
        NodeUsage(1, "10.128.100.201", "it is not answering", None, 208, None, 1872 * GIB, None, []),
    ]
    figures = (415.0, 416, 1e6, 3600 * GIB, 3744 * GIB, 3700 * GIB, 16, 100, 1264 * GIB)
    running = [RunningJobUsage(99_000 + index, "\x1b[2J" + "long" * 30, "u", [0, 1], *figures) for index in range(jobs)]
    return ClusterUsage("lab", datetime.now(timezone.utc), nodes, running)


def test_the_largest_figures_fit_80_columns_and_a_name_cannot_move_the_cursor():
    lines = _lines(large_cluster(), 80)
    assert max(map(len, lines)) <= 80
    assert "Node 1: it is not answering." in lines
    assert re.match(r"99000  \\x1b\[2J[a-z]*\.\.\. ", lines[-1])


def test_on_a_low_screen_every_table_shows_and_says_what_it_leaves_out():
    lines = _lines(large_cluster(jobs=100), 80, 22)
    assert 20 <= len(lines) <= 22
    shown = sum(line.startswith("99") for line in lines)
    assert lines[-1] == f"and {100 - shown} more, which --once shows"


def test_prometheus_gets_no_sample_for_what_is_unknown():
    text = prometheus.render(large_cluster())
    assert 'skyiac_node_up{cluster="lab",node="1"} 0\n' in text
    assert re.findall(r"(?m)^skyiac_node_used_cpus.*", text) == ['skyiac_node_used_cpus{cluster="lab",node="0"} 207.5']


def test_each_format_shows_a_running_job(tmp_path, monkeypatch, capfd):
    def top(*arguments):
        result = Result(run(["top", "test", *arguments]), *capfd.readouterr())
        assert result.code == 0, result
        return result

    with running_cluster(tmp_path, gpus=1) as cluster:
        monkeypatch.setattr(clusters, "find", lambda name, *_: clusters.Connection(name, tuple(cluster.nodes), ({},)))
        assert top().err == "No job is running.\n"
        cluster.until_printed(cluster.submit(hold(40), name="train", memory_gib=1, accelerator_count=1), "held")
        assert re.search(r"(?m)^1 +train +\S+/0.5 +4\dMi/1.0Gi +4\dMi +1 +- +-$", top("--once").out)
        document = top("--format", "json").json
        assert document["nodes"][0]["gpus"][0]["jobs"] == [1]
        assert 40 << 20 < document["jobs"][0]["memory_bytes"] == document["nodes"][0]["memory_bytes"] < 50 << 20
        assert "\nskyiac_job_requested_memory_bytes{" in top("--format", "prometheus").out


@pytest.mark.full
def test_on_a_terminal_it_redraws_until_ctrl_c_and_restores_the_screen(skyiac):
    skyiac("up", skyiac.write("task.yaml", local_task("live", run="sleep 1000")), "-y", "-d")
    ours, theirs = pty.openpty()
    env = {name: value for name, value in skyiac.environment.items() if name != "NO_COLOR"} | {"TERM": "xterm"}
    with subprocess.Popen([sys.executable, "-m", "skyiac", "top", "live"], stdout=theirs, env=env) as process:
        shown = b""
        while shown.count(b"1 running") < 2:
            shown += os.read(ours, 4096)
        process.send_signal(signal.SIGINT)
        while not shown.endswith(b"\x1b[?1049l"):
            shown += os.read(ours, 4096)
    assert process.returncode == 0
    for descriptor in (ours, theirs):
        os.close(descriptor)
    skyiac("down", "live", "-y")
