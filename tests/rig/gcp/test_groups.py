"""Job groups where capacity runs out, and where VMs are lost."""

import pytest

from skyiac.targets.common.compile.vm.names import resource_name
from tests.rig.gcp.compute import stock_out
from tests.rig.gcp.rules import last
from tests.rig.gcp.test_contract_gcp import Gcp
from tests.rig.groups import CLIENT, FILE, SERVER, outcomes, write_group
from tests.support.agents import SHORT_LEASE
from tests.support.controller import await_idle_exit, controller_log, with_controller
from tests.support.waiting import eventually

pytestmark = [pytest.mark.full, pytest.mark.timeout(1200)]
SPOT = {"resources": {"infra": "gcp/us-central1", "use_spot": True}}


def head_of(project, cluster):
    return project.path_of(resource_name(cluster))


def test_a_group_gets_all_its_clusters_or_none_and_moves_as_a_whole(skyiac, project):
    """Each task has one zone in each region, and the server's in the first is sold out."""

    def in_zones(*zones):
        return {"resources": {"ordered": [{"infra": f"gcp/{zone[:-2]}/{zone}"} for zone in zones]}}

    project.refusal = lambda zone: stock_out(zone) if zone == "us-central1-a" else None
    write_group(skyiac, Gcp(project), server=in_zones("us-central1-a"), client=in_zones("us-central1-b"))

    refused = skyiac("up", FILE, "-y", code=1)

    assert sorted(project.attempts) == ["us-central1-a", "us-central1-b"]
    assert "all its clusters or none" in refused.err
    assert (project.resources, skyiac.clusters()) == ({}, {})
    assert "SUCCEEDED" not in outcomes(skyiac).values()

    server, client = in_zones("us-central1-a", "us-west1-a"), in_zones("us-central1-b", "us-west1-b")
    moved = skyiac("up", write_group(skyiac, Gcp(project), server=server, client=client), "-y")

    assert "trying all its tasks in gcp/us-west1" in moved.err
    assert sorted(project.attempts[-2:]) == ["us-west1-a", "us-west1-b"]
    assert ("(client) the server of rl 1\n" in moved.out, project.resources) == (True, {})


def test_a_recovered_member_keeps_its_name_at_another_address(skyiac, project):
    user = with_controller(skyiac)
    user("up", write_group(skyiac, Gcp(project), server=SPOT, addresses=2), "-y", "-d")
    eventually(lambda: "the server of rl 1" in user("logs", CLIENT, "--no-follow", code=None).out, timeout=300)
    server = project.get(head_of(project, SERVER))

    project.refusal = lambda zone: stock_out(zone) if zone == last(server["zone"]) else None
    project.preempt(head_of(project, SERVER))
    await_idle_exit(user, timeout=180)

    assert project.attempts[-1] != last(server["zone"])
    assert project.attempts[-1].startswith("us-central1")
    assert user("logs", CLIENT, 1).out.endswith("the server of rl 1\nthe server of rl 2\n"), controller_log(user)
    assert (outcomes(user), project.resources) == ({CLIENT: "SUCCEEDED", SERVER: "CANCELLED"}, {})


def test_with_no_controller_a_task_halts_after_its_primary_and_both_are_recovered_later(skyiac, project):
    server = {"resources": {"infra": "gcp/us-central1", "autostop": 0}}
    reach = "until (: </dev/tcp/server-0.rl/18731) 2>/dev/null; do sleep 0.2; done; echo reached $SKYIAC_ATTEMPT"
    client = SPOT | {"run": f'{reach}; sync; [ "$SKYIAC_ATTEMPT" = 2 ] || sleep infinity'}
    skyiac("up", write_group(skyiac, Gcp(project), server=server, client=client), "-y", "-d")
    skyiac("ssh", SERVER, "--", SHORT_LEASE.format(agent="~/.skyiac-agent"))
    skyiac("ssh", SERVER, "--", "until [ -e ~/.skyiac-agent/primaries.seen ]; do sleep 0.1; done")
    eventually(lambda: "reached 1" in skyiac("logs", CLIENT, "--no-follow", code=None).out, timeout=120)

    project.preempt(head_of(project, CLIENT))
    eventually(lambda: {each["status"] for each in project.of_kind("instances")} == {"TERMINATED"}, timeout=180)

    (user := with_controller(skyiac))("controller", "start")
    await_idle_exit(user, timeout=240)
    assert user("logs", CLIENT, 1).out.endswith("reached 2\n"), controller_log(user)
    assert (outcomes(user), project.resources) == ({CLIENT: "SUCCEEDED", SERVER: "CANCELLED"}, {})
