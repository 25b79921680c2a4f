"""What `status` says of a service, given what its front and its agents said."""

from dataclasses import replace

import pytest

from skyiac.client.jobs import JobStatus
from skyiac.client.service.messages import FrontReport, ReplicaHealth
from skyiac.controller.service_status import observe_answering, service_status
from skyiac.controller.status import status_of
from skyiac.errors import SkyiacError
from skyiac.lifecycle.observation import Observation
from skyiac.lifecycle.service.model import ClusterState
from skyiac.state.service_record import FailedVersion, ServiceRecord
from tests.support.lifecycle import agent
from tests.support.parents import private_store, put_front, put_replica

READY = ReplicaHealth("active", 900, is_ready=True, has_been_ready=True, unchanged_for=900)
DOWN = replace(READY, is_ready=False, unchanged_for=2, problem="its server does not listen")


def listed(report, *servers, **front_keys):
    """`servers` are the statuses of the replicas' jobs, by id from 1."""
    store = private_store()
    front = put_front(store, **front_keys)

    def answering(state, job):
        return status_of(store, state, Observation.of_agent(agent(job)))

    states = [put_replica(store, number) for number, _ in enumerate(servers, 1)]
    seen = observe_answering(store, front, [])
    running = tuple(replace(each, state=ClusterState.RUNNING) for each in seen.service.replicas)
    rollout = replace(seen.service.rollout, last_id=len(servers))
    seen = replace(seen, report=report, service=replace(seen.service, replicas=running, rollout=rollout))
    replicas = [(state, answering(state, job)) for state, job in zip(states, servers, strict=True)]
    return service_status(front, answering(front, JobStatus.RUNNING), replicas, seen)


def statuses(service):
    return service.service_status, [each.status for each in service.replicas]


def test_one_ready_replica_makes_the_service_ready():
    service = listed(FrontReport("r", {1: READY, 2: DOWN}), JobStatus.RUNNING, JobStatus.RUNNING)

    assert statuses(service) == ("READY", ["READY", "NOT_READY"])
    assert [each.details for each in service.replicas] == [None, "its server does not listen"]
    assert (service.status, service.hourly_cost) == ("UP", 21)


def test_a_server_that_has_exited_is_not_ready_before_the_front_notices():
    assert statuses(listed(FrontReport("r", {1: READY}), JobStatus.RECOVERING)) == ("REPLICA_INIT", ["NOT_READY"])


def test_no_replica_is_ready_behind_a_front_that_does_not_serve():
    service = listed(FrontReport("r", {1: READY}, problem="its proxy has exited"), JobStatus.RUNNING)

    assert statuses(service) == ("CONTROLLER_FAILED", ["UNKNOWN"])
    assert service.details == "its front does not serve: its proxy has exited"


def test_a_front_that_was_not_asked_is_neither_ready_nor_failed():
    assert statuses(listed(None, JobStatus.RUNNING)) == ("UNKNOWN", ["UNKNOWN"])


@pytest.mark.parametrize(
    ("failed_version", "status", "fate"), [(2, "READY", ", and was rolled back to version 1"), (1, "FAILED", "")]
)
def test_a_failed_version_is_told_with_the_command_for_its_log(failed_version, status, fate):
    record = ServiceRecord(last_version=failed_version, failed=FailedVersion(failed_version, "it exited", 7))

    service = listed(FrontReport("r", {1: READY}), JobStatus.RUNNING, service_record=record)

    assert service.service_status == status
    assert service.details == f"version {failed_version} failed{fate}: it exited (`skyiac logs chat --replica 7`)"


def test_a_service_that_cannot_be_observed_still_lists_its_replicas():
    store = private_store()
    front, replica = put_front(store), put_replica(store, 4, version=3, hourly=None)
    own, cluster = (status_of(store, each, Observation()) for each in (front, replica))

    service = service_status(front, own, [(replica, cluster)], SkyiacError("unreachable", "the bucket is away"))

    assert [(each.id, each.version, each.status) for each in service.replicas] == [(4, 3, "UNKNOWN")]
    assert "the bucket is away" in service.details
    assert service.hourly_cost is None
