"""Agents on separate machines, with no engine in the way."""

from dataclasses import replace

import pytest

from skyiac.client import install
from skyiac.client.agent import Settings
from skyiac.client.client import Client
from skyiac.client.jobs import JobSpec
from skyiac.client.versions import Sender, Source
from skyiac.errors import SkyiacError
from skyiac.filetree.tree import FileTree
from skyiac.remote.node import Node
from tests.support.files import write_files
from tests.support.waiting import eventually


@pytest.fixture
def nodes(lab):
    home = "/home/tester"
    nodes = [
        Node("ssh", host.address("tester").to_json(), host.ip, "/usr/bin/python3", home, f"{home}/agent 100%$x")
        for host in lab.hosts
    ]
    yield nodes
    install.uninstall(nodes)
    lab.hosts[0].run("loginctl disable-linger tester", "root")  # A VM's user lingers for as long as the VM lasts.


def test_no_rank_runs_twice_while_a_worker_is_cut_off(lab, nodes):
    """The hosts share a clock, so the times in their files can be compared."""
    head, worker, spare = lab.hosts
    install.install(nodes, Settings("cut", "ssh", lease=3, backoff=0.1))
    beat = "while [ ! -e ~/enough ]; do echo $EPOCHREALTIME $SKYPILOT_NODE_RANK $$ >> ~/beats; sleep 0.05; done"
    with Client(nodes[0]) as client:
        job = client.submit(JobSpec(f"trap '' TERM; {beat}", num_nodes=2, grace=1))
        eventually(lambda: worker.succeeds("test -s beats"))
        with worker.cut_off(head.ip):
            eventually(lambda: spare.succeeds("test -s beats"))
            for host in lab.hosts:
                host.run("touch enough")
            (ended,) = client.wait([job], timeout=60)
        eventually(lambda: all(node.joined for node in client.info().nodes))
    beats = sorted(
        (*line.split(), host.name) for host in lab.hosts for line in host.run("cat beats; rm beats enough").splitlines()
    )
    assert (ended.status, ended.attempts >= 2) == ("SUCCEEDED", True)
    for rank in "01":
        runners = [(pid, host) for _, its_rank, pid, host in beats if its_rank == rank]
        assert runners == sorted(runners, key=runners.index)  # No process is heard of after its successor.
        assert len(set(runners)) >= 2


def test_an_agent_under_systemd_is_upgraded_without_ending_its_job(lab, nodes):
    host, (node, *_) = lab.hosts[0], nodes
    settings = Settings("vm", "ssh")
    install.ship(node)
    prepare = {"agent_dir": node.agent_dir, "python": node.python, "may_sudo": True, "container": None}
    assert install.call(node, "machine.main:prepare", check=["test", "!", "-e", "/tmp/no-disk"], **prepare)
    try:
        before = install.install([node], settings)
        with Client(node) as client:
            job = client.submit(JobSpec("until [ -e ~/go ]; do sleep 0.05; done; rm ~/go; cat /proc/self/cgroup"))
            eventually(lambda: client.job(job).status == "RUNNING")
            assert install.install([node], replace(settings, log_limit=1 << 20)).pid != before.pid
            host.run("touch go")
            assert [(job.status, job.attempts) for job in client.wait([job])] == [("SUCCEEDED", 1)]
            assert b"/system.slice/skyiac-" in b"".join(client.logs(job))

            host.run("touch /tmp/no-disk")
            assert client.wait([client.submit(JobSpec("true", setup="true"))])[0].status == "FAILED_SETUP"
    finally:
        host.run("rm -f /tmp/no-disk; cd /etc/systemd/system; systemctl disable --now skyiac-*e; rm skyiac-*e", "root")


def test_files_reach_a_path_that_only_root_could_make_and_replace_nothing(lab, nodes, tmp_path):
    host, (node, *_) = lab.hosts[0], nodes
    install.install([node], Settings("room", "ssh"))
    for _ in range(2):
        links = install.call(node, "machine.main:make_room", paths=["/srv/a b/data", "/tmp/free"])
        assert list(links) == ["/srv/a b/data"]
    tree = FileTree(write_files(tmp_path / "data", {"x": "1"}))
    with Client(node) as client:
        Sender(client, [node], {}, may_sudo=True).send_task(
            [Source(tree, f"/srv/a b/{name}") for name in ("data", "new")]
        )
    assert host.run("cat '/srv/a b'/{data,new}/x; sudo rm -r '/srv/a b'") == "11"
    with pytest.raises(SkyiacError, match=r"cannot put files at /etc/ssh: .*not empty"):
        install.call(node, "machine.main:make_room", paths=["/etc/ssh"])
