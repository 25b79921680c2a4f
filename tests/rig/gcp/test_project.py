"""What skyiac asks of Google by itself, with no engine and no guest."""

import json
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from skyiac.errors import SkyiacError
from skyiac.loader.config import load_config
from skyiac.loader.readiness import check_targets
from skyiac.targets.gcp.api.client import connect
from skyiac.targets.gcp.discover.target import DISCOVERY
from skyiac.targets.gcp.resources.target import RESOURCES
from tests.rig.gcp.compute import PROJECT
from tests.rig.gcp.rules import ApiError
from tests.support.gcp import compiled

ZONE = f"projects/{PROJECT}/zones/us-central1-a"


def checked(*settings):
    (found,) = check_targets(["gcp"], load_config(Path.home(), settings))
    return found


def disabled(api, service):
    message = (
        f"API has not been used in project 12 before or it is disabled. Enable it by visiting "
        f"https://console.developers.google.com/apis/api/{api}.googleapis.com/overview?project=12 then retry."
    )
    return lambda asked, path: ApiError(message, 403, "accessNotConfigured") if asked == service else None


def test_check_passes_a_project_that_is_set_up(skyiac, project):
    assert skyiac("check", "gcp").out.split(None, 1)[1] == (
        "usable: project stand-in, with the credentials of GOOGLE_OAUTH_ACCESS_TOKEN\n"
    )


@pytest.mark.parametrize(
    ("state", "settings", "is_usable", "words"),
    [
        ({"denial": disabled("compute", "compute")}, [], False, "gcloud services enable compute.googleapis.com"),
        ({"lacking": {"compute.firewalls.create"}}, [], False, "stand-in your account lacks compute.firewalls.create"),
        ({"lacking": {"compute.firewalls.create"}}, ["gcp.vpc_name=host/default"], False, "binding host --member"),
        ({}, ["gcp.project_id=mistyped"], False, "no project `mistyped`"),
        ({"networks": {}}, [], False, "no network `default`"),
        ({"networks": {"default": False}}, [], False, "gcp.subnet_names"),
        ({"networks": {"default": False}}, ["gcp.subnet_names=ml"], True, ""),
        ({"gpu_quota": 0}, [], True, "GPUS_ALL_REGIONS, which is 0"),
        ({"lacking": {"iam.serviceAccounts.actAs"}}, [], True, "roles/iam.serviceAccountUser"),
        ({"denial": disabled("cloudresourcemanager", "projects")}, [], True, "permissions were not checked"),
    ],
)
def test_check_says_what_is_missing(project, state, settings, is_usable, words):
    vars(project).update(state)
    found = checked(*settings)
    assert (found.usable, words in f"{found.details} {found.hint}") == (is_usable, True), found


def test_check_tries_the_credentials(stand_in, project, monkeypatch):
    monkeypatch.setenv("GOOGLE_OAUTH_ACCESS_TOKEN", "expired")
    assert "application-default login" in checked().hint

    form = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    pem = rsa.generate_private_key(65537, 2048).private_bytes(*form).decode()
    key = {"type": "service_account", "client_email": "ci@example.com", "token_uri": f"http://{stand_in.api}/token"}
    monkeypatch.delenv("GOOGLE_OAUTH_ACCESS_TOKEN")
    monkeypatch.setenv("GOOGLE_CREDENTIALS", json.dumps(key | {"private_key": pem}))
    assert checked().usable
    project.token_reply = (400, {"error": "invalid_grant", "error_description": "Invalid JWT Signature."})
    assert "GOOGLE_CREDENTIALS: invalid_grant: Invalid JWT Signature." in checked().details
    monkeypatch.setenv("GOOGLE_CREDENTIALS", json.dumps(key | {"private_key": "canary"}))
    assert checked().details.endswith("GOOGLE_CREDENTIALS: they are incomplete or damaged")


def test_a_passing_failure_is_waited_out_and_a_lasting_one_is_never_read_as_gone(stand_in, project, monkeypatch):
    failures = [ApiError("Backend error", 503), ApiError("Rate Limit Exceeded", 403, "rateLimitExceeded")]
    project.denial = lambda service, path: failures.pop() if failures else None
    with connect() as api:
        assert (api.find("compute", f"{ZONE}/disks/none"), failures) == (None, [])

    project.token_reply = (404, {"message": "as a proxy might say it"})
    monkeypatch.setenv("GOOGLE_COMPUTE_CUSTOM_ENDPOINT", f"http://{stand_in.api}/")
    with connect(timeout_s=0) as api, pytest.raises(SkyiacError, match="no proper answer"):
        api.find("compute", "token")


def test_all_that_has_the_label_is_listed_and_nothing_else(oracle, project):
    disks = [{"name": name, "path": f"/{name}", "disk_size": 10} for name in "abc"]
    task = {"file_mounts": {"/out": {"name": "results"}}}
    oracle.create(
        compiled({"infra": "gcp/us-central1", "volumes": disks}, task=task),
        compiled({"infra": "gcp/us-east5", "accelerators": "tpu-v6e-1"}),
    )
    project.insert(f"{ZONE}/disks", {"name": "theirs", "sizeGb": 10, "type": f"{ZONE}/diskTypes/pd-ssd"})
    project.insert("b", {"name": "theirs", "location": "US"})
    config = load_config(Path.home())

    found = list(DISCOVERY.labelled(config, []))

    assert sorted((each.type, int(each.label)) for each in found) == [
        ("TPU", 1), ("bucket", 0), *[("disk", 0)] * 3, ("firewall rule", 0), ("firewall rule", 1), ("instance", 0),
    ]  # fmt: skip
    assert "gcloud compute disks delete a --zone us-central1-a --project stand-in" in {each.removal for each in found}
    project.denial = disabled("tpu", "tpu")
    assert len(list(DISCOVERY.labelled(config, []))) == len(found) - 1
    project.denial = disabled("compute", "compute")
    with pytest.raises(SkyiacError, match="not enabled"):
        DISCOVERY.labelled(config, [])


def test_a_spot_vm_that_was_stopped_by_hand_is_not_taken_for_preempted(oracle, project):
    (outputs,) = oracle.create(compiled({"infra": "gcp/us-central1", "use_spot": True}))
    head, path = outputs["train-head"] | {"currentStatus": "TERMINATED"}, project.path_of("train")
    halts = []
    for switch_off in (project.preempt, lambda path: project.act(path, "stop", {}, {}), project.preempt):
        switch_off(path)
        halts.append(RESOURCES.why_off("gcp:compute/instance:Instance", head))
        project.act(path, "start", {}, {})
    assert halts == ["preempted", "stopped", "preempted"]
