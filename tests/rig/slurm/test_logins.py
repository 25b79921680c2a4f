"""The ways to a login node, and from there to a compute node."""

import json
import shlex
import subprocess
import sys
import urllib.request
from contextlib import suppress
from pathlib import Path

import pytest

from tests.rig.slurm.site import SECOND_FACTOR
from tests.rig.slurm.tasks import CLUSTER, FILE, write_task
from tests.support.controller import with_controller
from tests.support.processes import kill_with_children
from tests.support.terminals import Window
from tests.support.waiting import eventually

pytestmark = pytest.mark.full

_URL = "http://127.0.0.1:18000"


def test_a_second_factor_is_asked_for_once(skyiac, site):
    site.write_config("carol")
    write_task(skyiac, num_nodes=2, run="true")
    assert "run `skyiac check` in a terminal" in skyiac("up", FILE, "-y", code=None).err

    with Window.of(skyiac, "check", "slurm") as window:
        window.expect("password")
        window.type(f"{SECOND_FACTOR}\n")
        window.expect("slurm/lab/gpu")
        assert window.exit_code() == 0
    skyiac("up", FILE, "-y")
    assert skyiac("exec", CLUSTER, "--", "id -un").out == "carol\n"
    skyiac("down", CLUSTER, "-y")

    assert (site.state / "log" / "sshd.log").read_text().count("Accepted password for carol") == 1
    site.run("pkill -u carol sshd")


def test_another_users_login_does_not_take_the_cluster_for_gone(skyiac, site):
    write_task(skyiac, run="true")
    skyiac("up", FILE, "-y")
    site.write_config("bob")

    for command in (("up", FILE, "-y"), ("down", CLUSTER, "-y")):
        assert "this belongs to alice on the Slurm cluster rig, and you are bob" in skyiac(*command, code=1).err

    site.write_config()
    skyiac("up", FILE, "-y")
    assert (list(skyiac.jobs(CLUSTER)), len(site.allocations())) == ([1], 1)


def test_on_the_login_node_it_needs_no_config_and_leaves_nothing_running(skyiac, site):
    (Path.home() / ".slurm" / "config").unlink()
    skyiac.write(FILE, {"name": CLUSTER, "resources": {"accelerators": "H100"}, "run": "hostname"})

    def there(*arguments):
        user = with_controller(skyiac)
        # As root, who alone can read this checkout wherever it is. The test's own files are outside that /tmp.
        variables = user.environment | {"HOME": "/home/root", "SKYIAC_HOME": "/home/root/.skyiac"}
        script = f'mkdir -p ~ && cd ~ && echo {shlex.quote((skyiac.cwd / FILE).read_text())} > {FILE} && exec "$@"'
        argv = ["nsenter", "--all", f"--target={site.pids['login']}", "sh", "-c", script, "sh", sys.executable]
        done = subprocess.run([*argv, "-m", "skyiac", *arguments], env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done

    up = there("up", FILE, "-y", "-i", "5", "--down", "-d")
    try:
        assert "on slurm/rig/gpu" in up.stderr
        assert there("logs", CLUSTER, "1").stdout == "node1\n"
        eventually(lambda: not [line for line in site.processes("login", "root") if "skyiac" in line])
    finally:
        there("down", CLUSTER, "-y")
    assert site.allocations(user="root") == []


def test_commands_go_by_srun_where_a_firewall_shields_the_nodes(skyiac, site):
    write_task(skyiac, run="hostname")
    skyiac("up", FILE, "-y")
    (ticket,) = site.home().glob(".skyiac-slurm/clusters/*/tickets/[0-9]*")
    port = json.loads(ticket.read_text())["nodes"][0]["port"]

    site.run(f"ip rule add ipproto tcp dport {port} prohibit")
    try:
        skyiac.write("blob", "x" * 3_000_000)
        skyiac("cp", "blob", f"{CLUSTER}:~/blob")
        assert skyiac("exec", CLUSTER, "--", "wc -c < ~/blob").out == "3000000\n"
        assert skyiac("ssh", CLUSTER, "--", "exit 3", code=3).out == ""
    finally:
        site.run(f"ip rule del ipproto tcp dport {port} prohibit")


def test_a_terminal_and_a_forwarded_port_reach_the_compute_node(skyiac, site):
    write_task(skyiac, run="echo served > index.html; python -m http.server --bind 127.0.0.1 8000")
    skyiac("up", FILE, "-y", "-d")

    with Window.of(skyiac, "ssh", CLUSTER) as window:
        window.expect(r"\$ ")
        window.type("echo on $(hostname) $CUDA_VISIBLE_DEVICES $(tty | cut -c-8); exit 4\n")
        window.expect("on node1 0 /dev/pts")
        assert window.exit_code() == 4

    forward = skyiac.start("ssh", CLUSTER, "-N", "-L", "18000:8000")

    def page():
        with suppress(OSError), urllib.request.build_opener(urllib.request.ProxyHandler({})).open(_URL) as reply:
            return reply.read()

    try:
        assert eventually(page) == b"served\n"
    finally:
        kill_with_children(forward)
