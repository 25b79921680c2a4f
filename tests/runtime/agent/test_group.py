"""A job group's member. Its hosts file is always a private one."""

from pathlib import Path

import pytest

from skyiac.client.agent import Bind
from skyiac.client.peers import Peers, read_peers, set_peers
from skyiac.runtime.group.hosts import SYSTEM_HOSTS, private_hosts, with_names
from tests.support.agents import local_node
from tests.support.idle_target import Target
from tests.support.waiting import eventually

GROUP = {"name": "rl", "task": "server", "tasks": ["server", "trainer"], "primaries": ["trainer"]}
GROUP |= {"termination_delay": 0, "is_connected": True, "shares_host": True}
OWN_JOB = {"envs": {"SKYPILOT_JOBGROUP_NAME": "rl"}}


def started(trainer, *primaries):
    return Peers(True, {"server-0.rl": "127.0.0.1", "trainer-0.rl": trainer}, primaries)


def hosts_of(node):
    return Path(private_hosts(node.agent_dir)).read_text()


def test_only_skyiacs_own_lines_of_a_hosts_file_change():
    first = with_names("127.0.0.1 localhost", {"a-0.rl": "10.0.0.1"})
    second = with_names(first + "10.1.1.1 theirs\n", {"a-0.rl": "10.0.0.2"})

    assert [line for line in second.splitlines() if line[0] != "#"][1:] == ["10.1.1.1 theirs", "10.0.0.2 a-0.rl"]
    assert with_names(second, {}) == "127.0.0.1 localhost\n10.1.1.1 theirs\n"


def test_run_waits_for_the_group_and_every_node_follows_a_peers_address(start):
    cluster = start(2, group=GROUP)
    job = cluster.submit("echo ran", num_nodes=2, **OWN_JOB)
    cluster.until_printed(job, "waiting for the other tasks")
    assert (cluster.output("echo another job"), "ran\n" in cluster.log(job)) == ("another job\n", False)

    set_peers(cluster.client, started("127.0.0.7"))

    assert (cluster.ended(job).status, cluster.log(job).count("ran\n")) == ("SUCCEEDED", 2)
    assert all("127.0.0.7 trainer-0.rl" in hosts_of(node) for node in cluster.nodes)
    set_peers(cluster.client, started("127.0.0.8"))
    eventually(lambda: all("127.0.0.8 trainer-0.rl" in hosts_of(node) for node in cluster.nodes))
    cluster.kill("agent")
    assert eventually(lambda: read_peers(cluster.client)) == started("127.0.0.8")


@pytest.mark.full
def test_a_job_fails_if_its_group_is_left_half_launched(start):
    cluster = start(group=GROUP, lease=0.1)
    cluster.client.defer_autostop(0)

    job = cluster.run("echo ran", **OWN_JOB)

    assert (job.status, "did not come up" in cluster.log(job.id)) == ("FAILED", True)
    assert "ran\n" not in cluster.log(job.id)


@pytest.mark.full
def test_with_no_controller_a_task_ends_its_bill_once_the_primaries_are_gone(start, tmp_path):
    """The one whose primary is gone starts last, and so shows when the time is up."""

    def member(name, *primaries, has_other_job=False):
        (root := tmp_path / name).mkdir()
        target, binds = Target(root), {SYSTEM_HOSTS: Bind(private_hosts(local_node(root).agent_dir))}
        group = GROUP | {"shares_host": False}
        cluster = start(root=root, group=group, lease=0.1, idle=target.idle(down=True), node={"binds": binds})
        job = cluster.submit("grep trainer /etc/hosts; sleep 1000", **OWN_JOB)
        if has_other_job:
            cluster.submit("sleep 1000")
        set_peers(cluster.client, started("127.0.0.7", *primaries), is_needed=True)
        cluster.until_printed(job, "127.0.0.7 trainer-0.rl")
        cluster.client.defer_autostop(0)
        return target

    needed, in_use, abandoned = member("needed", "127.0.0.7"), member("in use", has_other_job=True), member("abandoned")

    eventually(lambda: "halted 0" in abandoned.events)
    assert abandoned.last_report.state == "down"
    assert (needed.last_report.state, in_use.last_report.state) == ("busy", "busy")


@pytest.mark.full
def test_a_task_that_cannot_probe_the_primaries_ends_its_bill_once_no_controller_tells_of_them(start, tmp_path):
    def member(name, **spec):
        (root := tmp_path / name).mkdir()
        target, group = Target(root), GROUP | {"shares_host": False, "is_connected": False}
        cluster = start(root=root, group=group, lease=0.004, idle=target.idle(down=True))
        set_peers(cluster.client, Peers(True))
        cluster.until(cluster.submit("sleep 1000", **OWN_JOB, **spec), "RUNNING")
        return cluster, target

    def has_halted():
        set_peers(clusters[0].client, Peers(True), is_needed=True)
        return "halted 0" in targets[-1].events

    clusters, targets = zip(member("told"), member("limited", max_runtime=900), member("forgotten"), strict=True)
    assert not has_halted()
    for cluster in clusters:
        cluster.client.defer_autostop(0)

    eventually(has_halted, timeout=60)
    assert [each.last_report.state for each in targets] == ["busy", "busy", "down"]
