"""A service on spot VMs, with only the controller to look after it. The contract has its updates."""

import pytest

from skyiac.compiler.roles import physical_name
from tests.support.controller import controller_log, with_controller
from tests.support.network import is_open
from tests.support.services import Load, replicas_of, write_service
from tests.support.waiting import eventually

TASK = {"name": "web", "resources": {"infra": "gcp/us-central1", "accelerators": "L4", "use_spot": True}}

pytestmark = [pytest.mark.full, pytest.mark.timeout(1500)]


@pytest.fixture
def user(skyiac, project):
    user = with_controller(skyiac, interval=10)
    yield user
    user("down", "web", "-y")
    user("controller", "stop")
    assert project.resources == {}


def bring_up(user, **policy):
    url = user("up", write_service(user, TASK, replica_policy=policy), "-y").out.strip()
    return Load(url, user("status", "web", "--token").out.strip())


def instance_of(project, replica):
    return project.path_of(physical_name("web", replica))


def await_ready(user, count):
    """Gives the ids, once there are just that many replicas."""

    def are_ready():
        return [status for _, status in replicas_of(user, "web").values()] == ["READY"] * count

    try:
        eventually(are_ready, timeout=400, longest_pause=3)
    except AssertionError as error:
        raise AssertionError(f"{replicas_of(user, 'web')}\n{controller_log(user)}") from error
    return set(replicas_of(user, "web"))


def test_load_takes_a_service_from_zero_to_three_and_back_and_a_preempted_replica_is_replaced(user, project):
    delays = {"upscale_delay_seconds": 0, "downscale_delay_seconds": 0}
    load = bring_up(user, min_replicas=0, max_replicas=3, target_qps_per_replica=2, **delays)
    await_ready(user, 0)
    assert len(project.of_kind("instances")) == 1

    with load.steady():
        before = await_ready(user, 3)
        load.await_replicas(3)
        assert load.errors == []

        victim = instance_of(project, min(before))
        project.preempt(victim)
        eventually(lambda: victim not in project.resources, timeout=300)
        assert await_ready(user, 3) - before == {max(before) + 1}
        load.await_replicas(3)

    await_ready(user, 0)
    assert (len(project.of_kind("instances")), len(project.of_kind("disks"))) == (1, 1)


def test_an_on_demand_replica_serves_until_there_is_spot_capacity_and_only_the_front_reaches_it(user, project):
    project.has_spot_capacity = False
    load = bring_up(user, min_replicas=1, dynamic_ondemand_fallback=True)

    assert load.post().answer["replica"] == 2
    network = project.get(instance_of(project, 2))["networkInterfaces"][0]
    address = network["accessConfigs"][0]["natIP"]
    assert (is_open(address, 22), is_open(address, 8080)) == (True, False)

    with load.steady():
        project.has_spot_capacity = True
        assert await_ready(user, 1) == {1}
    assert load.errors == []
