import subprocess
import sys
from dataclasses import replace

import pytest

from skyiac.lifecycle.service.status import replica_status, service_status
from tests.lifecycle.service.examples import ZONES, cluster, failing, ready, situation, spec, starting

REPLICAS = [
    ("PENDING", cluster(1, "PENDING")),
    ("PROVISIONING", cluster(1, "LAUNCHING")),
    ("STARTING", cluster(1, "SETTING_UP")),
    ("STARTING", starting(1, seconds=1)),
    ("STARTING", ready(1, traffic="standby")),
    ("READY", ready(1)),
    ("READY", (cluster(1, "UNKNOWN")[0], ready(1)[1])),
    ("NOT_READY", failing(1, 1)),
    ("SHUTTING_DOWN", ready(1, traffic="draining")),
    ("SHUTTING_DOWN", cluster(1, "DELETING")),
    ("PREEMPTED", cluster(1, "PREEMPTED", place=ZONES[0])),
    ("FAILED", cluster(1, "PREEMPTED")),
    ("FAILED", starting(1, restarts=3)),
    ("FAILED_INITIAL_DELAY", starting(1, seconds=1200)),
    ("FAILED_PROBING", failing(1, 180)),
    ("FAILED_PROVISION", cluster(1, "FAILED_PROVISION")),
    ("UNKNOWN", cluster(1, "UNKNOWN")),
    ("UNKNOWN", cluster(1, "RUNNING")),
]
SERVICES = [
    ("READY", situation(spec(2), ready(1), failing(2, 999))),
    ("REPLICA_INIT", situation(spec(), starting(1))),
    ("REPLICA_INIT", situation(spec(), ready(1, traffic="standby"))),
    ("NO_REPLICA", situation(spec(0), failures=1)),
    ("FAILED", situation(spec(), failures=1)),
    ("FAILED", situation(spec(), failure="replica 1 failed")),
    ("CONTROLLER_INIT", (situation(spec())[0], None)),
    ("CONTROLLER_INIT", (situation(spec())[0], replace(situation(spec())[1], revision=None))),
    ("CONTROLLER_FAILED", (situation(spec(), ready(1))[0], None)),
    ("CONTROLLER_FAILED", situation(spec(), ready(1), problem="the proxy is down")),
]


@pytest.mark.parametrize(("expected", "replica"), REPLICAS)
def test_a_replicas_status(expected, replica):
    assert f"{replica_status(*replica, spec())}" == expected


@pytest.mark.parametrize(("expected", "observed"), SERVICES)
def test_a_services_status(expected, observed):
    assert f"{service_status(*observed)}" == expected


def test_the_statuses_load_without_pydantic():
    code = "import sys, skyiac.lifecycle.service.status; sys.exit('pydantic' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
