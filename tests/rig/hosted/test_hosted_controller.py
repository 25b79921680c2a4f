"""The controller on a machine of its own, which looks after spot jobs on GCP through a backend in S3."""

import json

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support.cli import files_holding, local_task
from tests.support.controller import await_log, controller_log, with_controller
from tests.support.maintenance import NEW, with_passphrase
from tests.support.processes import processes_under
from tests.support.waiting import eventually

pytestmark = pytest.mark.timeout(1500)

NAME = "skyiac-controller"
SPOT = {"infra": "gcp/us-central1/us-central1-a", "instance_type": "e2-standard-2", "use_spot": True}
# The test sees how far it is through the stand-in, and so needs no command.
TRAIN = """
echo "attempt $SKYIAC_ATTEMPT" && sync
curl -sf -X PUT -H Metadata-Flavor:Google -d "$SKYIAC_ATTEMPT" \
  http://metadata.google.internal/computeMetadata/v1/instance/guest-attributes/test/attempt
[ "$SKYIAC_ATTEMPT" = "$LAST" ] || sleep infinity
"""
QUICK = ("--env", "SKYIAC_CONTROLLER_INTERVAL=3")


def train(user, *, preemptions):
    task = {"resources": SPOT, "envs": {"LAST": str(preemptions + 1)}, "run": TRAIN}
    return user("up", user.write("train.yaml", task), "-y", "-d", "--down")


def preempt_in_attempt(project, attempt):
    path = project.path_of("train")
    eventually(lambda: project.machine(path).guest_attributes("test") == {"attempt": str(attempt)}, timeout=400)
    project.preempt(path)


def key_for(stand_in):
    form = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    pem = rsa.generate_private_key(65537, 2048).private_bytes(*form).decode()
    account = {"type": "service_account", "client_email": "me@example.com", "private_key_id": "canary-of-the-key"}
    return json.dumps(account | {"token_uri": f"http://{stand_in.api}/token", "private_key": pem})


def test_without_credentials_for_the_backend_nothing_is_made_and_yours_are_not_sent(user, project):
    refused = user("controller", "up", "--infra", "gcp/us-central1", "-y", code=1).err

    assert "could not reach the backend" in refused
    assert "--send-credentials" in refused
    assert (user.clusters(), project.resources) == ({}, {})


@pytest.mark.full
def test_a_spot_job_is_preempted_twice_finishes_and_leaves_no_disk_with_nothing_running_here(
    user, project, stand_in, pool_host, monkeypatch, tmp_path
):
    monkeypatch.delenv("GOOGLE_OAUTH_ACCESS_TOKEN")
    monkeypatch.setenv("GOOGLE_CREDENTIALS", key_for(stand_in))
    assert "could not reach the backend" in user("controller", "up", "--infra", "ssh/lab", "-y", code=1).err
    assert user.clusters() == {}

    up = user("controller", "up", "--infra", "ssh/lab", "--send-credentials", *QUICK, "-y")
    assert "gcp, with your credentials, from GOOGLE_CREDENTIALS" in up.err
    assert "background" not in train(with_controller(user), preemptions=2).err
    assert [each for each in processes_under(tmp_path) if "python" in each.name()] == []

    try:
        for attempt in (1, 2):
            preempt_in_attempt(project, attempt)
        eventually(lambda: not project.resources, timeout=400)
    finally:
        print(log := user("controller", "logs").text)
    eventually(lambda: user.clusters("--refresh")["train"]["status"] == "GONE")

    assert user("logs", "train").out.splitlines()[-1] == "attempt 3"
    assert [(job["status"], job["attempts"]) for job in user.json("jobs", "train")] == [("SUCCEEDED", 3)]
    assert "train-head was preempted; launching" in log
    assert "canary" not in up.text + log + pool_host("ps -eww -o args").stdout
    assert files_holding("canary", user.home) == []
    print(user("top", NAME, "--once").out, pool_host("du -sm .skyiac-pool").stdout)  # For the figures in the docs.

    task = user.write("here.yaml", local_task("here", run="true"))
    assert "the hosted one has no credentials" in with_controller(user)("up", task, "-y", "-d", "--down").err
    await_log(user, "here: its job SUCCEEDED, and it is removed")
    assert "Watching" not in controller_log(user)
    assert "The hosted controller is on ssh/lab. It reaches:" in user("controller", "status").out

    assert f"cluster {NAME} is left" in user("down", "*", "-y").err
    user("controller", "down", "-y")
    assert pool_host("grep -rl canary ~ /tmp /var/tmp /dev/shm; pgrep -f 'controller[ ]run'").stdout == ""
    assert "no hosted controller" in user("controller", "down", "-y").err


@pytest.mark.full
def test_a_rotation_gives_it_the_new_passphrase(user, project, stand_in, pool_host, monkeypatch):
    monkeypatch.delenv("GOOGLE_OAUTH_ACCESS_TOKEN")
    monkeypatch.setenv("GOOGLE_CREDENTIALS", key_for(stand_in))
    user("controller", "up", "--infra", "ssh/lab", "--send-credentials", *QUICK, "-y")

    rotated = user.json("state", "rotate", "-y", env={"SKYIAC_NEW_PASSPHRASE": NEW})

    assert not any("controller" in step for step in rotated["next_steps"])
    train(user := with_passphrase(user, NEW), preemptions=0)
    eventually(lambda: not project.resources, timeout=400)
    user("controller", "down", "-y")


@pytest.mark.full
def test_a_vm_with_a_service_account_is_upgraded_stops_itself_and_is_started_again(user, project):
    def status():
        return project.get(project.path_of(NAME))["status"]

    keys = ("--secret", "AWS_ACCESS_KEY_ID", "--secret", "AWS_SECRET_ACCESS_KEY=wrong")
    place = ("--infra", "gcp/us-central1", "--identity", "controller@example.com")
    refused = user("controller", "up", *place, *keys, *QUICK, "-y", code=1).err
    assert "SignatureDoesNotMatch" in refused
    (vm,) = project.of_kind("instances")
    assert vm["machineType"].endswith("/e2-medium")
    assert vm["serviceAccounts"][0]["email"] == "controller@example.com"

    user("controller", "up", *keys[:-1], "AWS_SECRET_ACCESS_KEY", "-y")
    user("controller", "up", "-i", "0", "-y")  # It keeps the place, the identity and the keys.
    assert [each["id"] for each in project.of_kind("instances")] == [vm["id"]]
    assert [job["status"] for _, job in sorted(user.jobs(NAME).items())][:2] == ["FAILED_SETUP", "CANCELLED"]
    eventually(lambda: status() == "TERMINATED", timeout=300)

    train(with_controller(user), preemptions=1)
    eventually(lambda: (user.json("controller", "status")["controller"] or {}).get("mode") == "hosted", timeout=300)
    user("controller", "stop")
    try:
        preempt_in_attempt(project, 1)
        eventually(lambda: len(project.of_kind("disks")) == 1, timeout=400)
    finally:
        print(user("controller", "logs", code=None).text)
    eventually(lambda: status() == "TERMINATED", timeout=300)

    assert user("logs", "train").out.splitlines()[-1] == "attempt 2"
    user("controller", "down", "-y")
    assert project.resources == {}
