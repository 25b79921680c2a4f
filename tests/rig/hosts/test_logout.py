"""What logind does to a job once skyiac's connection has closed. The hosts' logind is as Debian ships it."""

import subprocess
from contextlib import ExitStack, contextmanager

import pytest

from skyiac.client import install
from skyiac.client.client import Client
from skyiac.client.jobs import JobSpec
from skyiac.errors import SkyiacError
from skyiac.provider.agent import Agent, AgentInputs, MachineSetup
from skyiac.remote.ssh import SshTransport
from skyiac.targets.ssh.provider.node import HostNode, NodeInputs
from tests.rig.hosts.test_reboots import CONTEXT
from tests.support.waiting import eventually

RUN = "touch /dev/shm/job-$USER; exec tail -f /dev/null"


@contextmanager
def running_job(host, user, may_sudo=False):
    """Gives the inputs of its agent. With `may_sudo`, the host is used as a cloud's VM is."""
    resource, inputs = HostNode(CONTEXT), NodeInputs(**host.address(user).to_json(), cluster="c", label=user, rank=0)
    try:
        made = resource.create(inputs)
        settings = made.settings.model_copy(update={"machine": MachineSetup(may_sudo=may_sudo)})
        agent = AgentInputs(head=made.node, settings=[settings], cluster="c", location={"cloud": "ssh"}, code="")
        Agent(CONTEXT).create(agent)
        with Client(agent.nodes[0]) as client:
            client.submit(JobSpec(RUN))
        eventually(lambda: has_job(host, user))
        yield agent
    finally:
        resource.delete(inputs, None)


def as_root(host, script):
    """Not through tester's sudo, which would keep tester logged in."""
    return subprocess.run([*host.ssh_argv("root"), script], capture_output=True, text=True, check=False)


def has_job(host, user):
    return as_root(host, f"test -e /dev/shm/job-{user} && pgrep -u {user} -x tail").returncode == 0


def log_out(host, *users):
    """Returns when logind has cleaned up after `guest`, who logs out after them."""
    for user in users:
        SshTransport(host.address(user)).disconnect()
        host.disconnect(user)
    sessions = f"loginctl show-user -p State {' '.join(users)}"
    eventually(lambda: not {"State=active", "State=online"} & set(as_root(host, sessions).stdout.split()))
    host.run("touch /dev/shm/guest", "guest")
    host.disconnect("guest")
    eventually(lambda: as_root(host, "test -e /dev/shm/guest").returncode == 1)


@pytest.fixture
def host(lab):
    host = lab.hosts[2]
    yield host
    undo = "rm -rf /dev/shm/job-* /run/systemd/logind.conf.d; loginctl disable-linger tester bob"
    host.run(f"{undo}; gpasswd -M '' sudo; systemctl restart systemd-logind", "root")
    assert lab.leftovers() == []


@pytest.mark.full
def test_shared_memory_outlasts_the_connection_on_a_vm_and_on_a_pool_before_and_after_a_reboot(host):
    """tester's agent is a system service, and bob's his own. alice may not linger, so cron starts hers at boot."""
    users = ("tester", "bob", "alice")
    host.run("loginctl enable-linger bob", "root")
    with ExitStack() as jobs:
        agents = {user: jobs.enter_context(running_job(host, user, may_sudo=user == "tester")) for user in users}
        host.run("loginctl disable-linger tester", "root")  # As the first release left its VMs.
        Agent(CONTEXT).create(agents["tester"])

        log_out(host, *users)
        assert [has_job(host, user) for user in users] == [True] * 3

        host.reboot(cleanly=True)
        eventually(lambda: all(has_job(host, user) for user in users), 120)
        for agent in agents.values():
            eventually(lambda agent=agent: install.probe(agent.nodes[0]).pid)
        log_out(host, *users)
        assert [has_job(host, user) for user in users] == [True] * 3


@pytest.mark.full
def test_where_logind_kills_at_logout_an_administrator_lingers_and_who_may_not_is_refused(host):
    settings = "mkdir /run/systemd/logind.conf.d; cat >/run/systemd/logind.conf.d/kill.conf"
    script = f"{settings}; gpasswd -a tester sudo; systemctl restart systemd-logind"
    host.run(script, "root", stdin="[Login]\nKillUserProcesses=yes\n")

    with pytest.raises(SkyiacError, match="loginctl enable-linger alice"), running_job(host, "alice"):
        pass
    with running_job(host, "tester") as agent:
        helper = [*install.call(agent.nodes[0], "machine.logind:outliving_logout"), "sleep", "infinity"]
        agent.nodes[0].connect().run(["sh", "-c", '"$@" </dev/null >/dev/null 2>&1 & echo $! >helper', "sh", *helper])
        eventually(lambda: as_root(host, "pgrep -u tester -x sleep").returncode == 0)
        log_out(host, "tester")
        assert has_job(host, "tester")
        host.run("kill $(cat helper); rm helper")  # As a bucket's mount is started, which is still there.
    assert not host.succeeds("test -e /var/lib/systemd/linger/tester")
