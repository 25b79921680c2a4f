"""Which replicas a service in a user's own Pulumi program has after an edit, and what it refuses."""

import pytest

from skyiac.compiler.diagnostics import InvalidInputError
from skyiac.compiler.overrides import NOT_KNOWN_YET
from skyiac.components.service import check_without_controller
from skyiac.loader.tasks import load_data
from skyiac.provider.service.replica_set import ReplicaSet, ReplicaSetInputs, ReplicaSetOutputs, next_replicas
from skyiac.provider.wire import UNKNOWN
from tests.support.resources import refused, resource
from tests.support.service_plans import service_task


def after(before, count, *, is_new_version=False, may_serve=True, **inputs):
    wanted = ReplicaSetInputs(template="t", count=count, **inputs)
    return next_replicas(before or ReplicaSetOutputs(), wanted, is_new_version=is_new_version, may_serve=may_serve)


def ids(replicas):
    return [(each.id, each.version) for each in replicas.replicas]


def test_a_count_replaces_nothing_and_uses_no_id_again():
    two = after(None, 2)
    again = after(after(two, 1), 2)
    assert (ids(again), again.replicas[0]) == ([(1, 1), (3, 1)], two.replicas[0])


def test_a_version_gets_new_replicas_unless_the_last_never_served():
    second = after(after(None, 2), 2, is_new_version=True)
    assert ids(second) == [(3, 2), (4, 2)]
    assert ids(after(second, 2, is_new_version=True, may_serve=False)) == [(3, 3), (4, 3)]


def test_new_replicas_need_room_beside_the_old():
    one = after(None, 1, room=1)
    with refused("does-not-fit", "room for 0 of the 1"):
        after(one, 1, room=1, is_new_version=True)
    assert ids(after(after(one, 0, room=1), 1, room=1, is_new_version=True)) == [(2, 2)]


def test_on_a_pool_they_take_other_hosts_and_one_whose_host_is_gone_is_replaced():
    first = after(None, 2, hosts=list("abcd"))
    assert [each.host for each in after(first, 2, hosts=list("abcd"), is_new_version=True).replicas] == ["c", "d"]
    assert [(each.id, each.host) for each in after(first, 2, hosts=list("dcb")).replicas] == [(2, "b"), (3, "d")]
    with refused("does-not-fit"):
        after(first, 2, hosts=list("abc"), is_new_version=True)


@pytest.mark.parametrize(
    ("values", "version"), [({"A": "1"}, 1), ({"A": "2"}, 2), ({"A": UNKNOWN}, 2), (UNKNOWN, 2)], ids=range(4)
)
def test_a_preview_takes_an_unknown_value_for_a_changed_one(values, version):
    old = {"template": "t", "count": 1, "values": {"A": "1"}}
    previewed = resource(ReplicaSet).preview_outputs(after(None, 1), old, old | {"values": values, "front": UNKNOWN})
    assert [(each["id"], each["version"]) for each in previewed["replicas"]] == [(version, version)]


def checked(service, **resources):
    return check_without_controller(load_data(service_task(service, resources=resources)))


@pytest.mark.parametrize(
    ("service", "words"),
    [
        (
            {"replica_policy": {"min_replicas": 1, "max_replicas": 2, "target_qps_per_replica": 1}},
            "no controller scales",
        ),
        ({"replica_policy": {"min_replicas": 1, "dynamic_ondemand_fallback": True}}, "needs the controller"),
        ({"replica_policy": {"min_replicas": 1, "spot_placer": "dynamic_fallback"}}, "needs the controller"),
        ({"readiness_probe": f"/{NOT_KNOWN_YET}"}, "another resource's output"),
    ],
)
def test_what_needs_the_controller_is_refused(service, words):
    with pytest.raises(InvalidInputError, match=words):
        checked(service, use_spot=True)


def test_what_means_less_without_it_gets_a_warning():
    probe = {"path": "/", "consecutive_failure_threshold_timeout": 5}
    found = checked({"update": "rolling", "readiness_probe": probe}, use_spot=True)
    assert [each.severity for each in found] == ["warning"] * 3
    assert list(checked({"replicas": 2, "update": "blue_green"})) == []
