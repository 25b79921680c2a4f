"""A job that is stopped can use its grace period."""

import shlex

from tests.support.stopping import SAVED, TRAINER
from tests.support.waiting import eventually


def check_a_cancelled_trainer_saves_with_its_workers_and_its_pipe(skyiac, cluster):
    script = f"timeout 1000 python3 -c {shlex.quote(TRAINER)} fork 2>&1 | tee /dev/null; echo next"
    (job,) = skyiac("exec", cluster, "-d", "--format", "json", "--", script).json["jobs"]
    eventually(lambda: "ready\n" in skyiac("logs", cluster, job, "--no-follow", code=None).out)
    skyiac("cancel", cluster, job)
    log = skyiac("logs", cluster, job, code=103).out
    assert "ready\nskyiac: stopping the job: cancelled" in log
    assert log.endswith(SAVED)
