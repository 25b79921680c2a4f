"""Which `up` starts a version, and what a rollback restores."""

from dataclasses import replace

import pytest

from skyiac.compiler.plan import Cost, ProbePlan, ScalingPlan, ServicePlan
from skyiac.compiler.service_secrets import TLS, TOKEN
from skyiac.lifecycle.service import stored_secrets
from skyiac.lifecycle.service.versions import after_failure, after_up
from skyiac.state.service_record import FailedVersion, ServiceRecord
from tests.support.lifecycle import plan, record

SECRETS = {"HF_TOKEN": "old", TOKEN: "first"}
PROVEN = ServiceRecord(is_proven=True)


def front(run="serve", replicas=1, **keys):
    costs = dict.fromkeys(("min_cost", "max_cost"), Cost(hourly=1, while_stopped=0))
    scaling = ScalingPlan(min_replicas=replicas, max_replicas=replicas)
    choices = {"run": run, "service.replicas": str(replicas)}
    return plan(service=ServicePlan(port=30001, templates=(plan(),), scaling=scaling, choices=choices, **costs, **keys))


def up(planned, before=None, given=SECRETS, *, rerun=False):
    before = before or record(front()).with_service(PROVEN)
    return record(planned).with_service(after_up(before, planned, given, SECRETS, rerun=rerun))


@pytest.mark.parametrize(
    ("planned", "given", "version"),
    [
        (front(), SECRETS, 1),
        (front(replicas=3), SECRETS, 1),
        (front(probe=ProbePlan(timeout=1)), SECRETS, 1),
        (front(), SECRETS | {TOKEN: "second"}, 1),
        (front(), SECRETS | {"HF_TOKEN": "new"}, 2),
        (front(probe=ProbePlan(path="/health")), SECRETS, 2),
        (front("serve --fast"), SECRETS, 2),
    ],
)
def test_only_what_a_replica_is_made_of_or_tested_by_starts_a_version(planned, given, version):
    service = up(planned, given=given).required_service

    assert (service.version, service.is_proven) == (version, version == 1)


def test_rerun_starts_a_version_and_a_new_token_reaches_the_front():
    assert up(front(), rerun=True).required_service.version == 2
    assert up(front(), given={TOKEN: "second"}).required_service.secrets_revision == 1


def test_a_rollback_passes_over_versions_that_never_served_and_keeps_what_clients_see():
    third = up(front("worse", replicas=5, has_tls=True), up(front("bad")))

    restored = after_failure(third, FailedVersion(3, "it crashed"))

    assert restored.plan["service"] == front(has_tls=True).to_json()["service"]
    assert (restored.required_service.version, restored.required_service.failure) == (1, None)
    assert up(front("bad"), restored).required_service.version == 4
    assert up(front(), restored).required_service == replace(restored.required_service, failed=None)


def test_a_first_version_that_failed_is_tried_again_by_the_same_up():
    failed = after_failure(record(front()).with_service(ServiceRecord()), FailedVersion(1, "it crashed"))

    assert failed.required_service.failure == "it crashed"
    assert up(front(), failed).required_service == ServiceRecord(version=2, last_version=2)


def test_a_rollback_restores_the_secrets_of_the_last_version_that_served_and_keeps_the_new_token():
    second = up(front("bad"))
    third = up(front("worse"), second)
    before, stored = PROVEN, SECRETS | {TLS: "unused"}

    for after, given in ((second, {"HF_TOKEN": "typo"}), (third, {"HF_TOKEN": "new", TOKEN: "second"})):
        stored = stored_secrets.after_up(given, stored, before, after.required_service, front().service)
        before = after.required_service

    assert stored_secrets.of_wanted(stored) == {"HF_TOKEN": "new", TOKEN: "second"}
    assert stored_secrets.of_previous(stored) == {"HF_TOKEN": "old", TOKEN: "second"}
