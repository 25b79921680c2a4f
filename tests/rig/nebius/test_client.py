"""The real SDK against the stand-in: signing in, finding the project, and calls that fail."""

import json
import math
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from nebius.api.nebius.common.v1 import ResourceMetadata
from nebius.api.nebius.compute.v1 import FilesystemSpec

from skyiac.targets.common.api import backoff
from skyiac.targets.nebius.api.cloud import connect
from skyiac.targets.nebius.api.credentials import Account
from tests.rig.nebius import wire
from tests.rig.nebius.service import TENANT, TOKEN
from tests.support.files import write_files
from tests.support.resources import refused
from tests.support.waiting import eventually


@pytest.fixture
def cloud(api):
    with connect(Account()) as cloud:
        yield cloud


def create(cloud, api, size=10):
    spec = FilesystemSpec(size_gibibytes=size, type=FilesystemSpec.FilesystemType.NETWORK_SSD)
    return cloud.filesystems.create(ResourceMetadata(parent_id=api.projects["eu-north1"], name="data"), spec)


def key_file(api):
    key = rsa.generate_private_key(65537, 2048)
    api.service_account_keys["publickey-1"] = key.public_key()
    pem = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    names = {"kid": "publickey-1", "iss": "serviceaccount-1", "sub": "serviceaccount-1"}
    return json.dumps({"subject-credentials": {"alg": "RS256", "private-key": pem.decode(), **names}}, indent="\t")


def profile(settings):
    return yaml.safe_dump({"default": "work", "profiles": {"other": {}, "work": settings}})


@pytest.mark.parametrize("way", ["token file", "service account", "profile with a key", "profile of a person"])
def test_each_way_of_signing_in(api, monkeypatch, way):
    monkeypatch.delenv("NEBIUS_IAM_TOKEN")
    key_path = str(Path.home() / ".nebius/key.json")
    kept = {"federation/auth/f-1/work": {"token": TOKEN, "expires_at": int(time.time()) + 600}}
    files = {
        "token file": lambda: {"NEBIUS_IAM_TOKEN.txt": f"\ufeff{TOKEN}\r\n"},
        "service account": lambda: {"credentials.json": key_file(api)},
        "profile with a key": lambda: {
            "key.json": key_file(api),
            "config.yaml": profile({"auth-type": "service account", "service-account-credentials-file-path": key_path}),
        },
        "profile of a person": lambda: {
            "credentials.yaml": yaml.safe_dump({"tokens": kept}),
            "config.yaml": profile({"auth-type": "federation", "federation-endpoint": "auth", "federation-id": "f-1"}),
        },
    }
    write_files(Path.home() / ".nebius", files[way]())
    api.inject("*/Exchange", wire.unavailable())

    with connect(Account()) as cloud:
        assert (cloud.tenant_id(), cloud.token()) == (TENANT, TOKEN)


def test_credentials_that_are_refused_stop_at_once(api, monkeypatch):
    monkeypatch.setenv("NEBIUS_IAM_TOKEN", "expired")
    with connect(Account()) as cloud, refused("no-credentials", "has expired(.|\n)*sign in again"):
        cloud.tenant_id()
    assert len(api.calls) == 1

    write_files(Path.home(), {"key.json": key_file(api)})
    api.service_account_keys.clear()
    with connect(Account(credentials_file="~/key.json")) as cloud, refused("no-credentials", "unknown public key"):
        cloud.tenant_id()


def test_a_stack_whose_key_file_is_not_on_this_machine_uses_what_is(api, monkeypatch):
    theirs = Account(credentials_file="/home/teammate/key.json")
    with connect(theirs) as cloud:
        assert cloud.tenant_id() == TENANT

    monkeypatch.delenv("NEBIUS_IAM_TOKEN")
    with refused("no-credentials", "key.json(.|\n)*NEBIUS_IAM_TOKEN"), connect(theirs):
        pass


def test_the_project_and_subnet_of_a_region(api, cloud):
    north, west = api.projects["eu-north1"], api.projects["eu-west1"]
    api.add_project("eu-west1", "sandbox")
    assert (cloud.project_in("eu-north1", None), cloud.project_in("eu-west1", None)) == (north, west)
    assert cloud.subnet_in(north, "eu-north1", None).metadata.name == "default-subnet-x1"
    with refused("wrong-project", "is in eu-west1, not in eu-north1"):
        cloud.project_in("eu-north1", west)
    with refused("no-quota", "no project in me-west1"):
        cloud.project_in("me-west1", None)
    for name in ("one", "two"):
        api.add_project("me-west1", name)
    with refused("wrong-project", r"several projects(.|\n)*region_configs.me-west1.project_id"):
        cloud.project_in("me-west1", None)


def test_the_profiles_project_serves_only_its_own_region(api, monkeypatch):
    sandbox = api.add_project("eu-west1", "sandbox")
    monkeypatch.delenv("NEBIUS_IAM_TOKEN")
    settings = {"token-file": str(Path.home() / ".nebius/token"), "parent-id": sandbox}
    write_files(Path.home() / ".nebius", {"token": TOKEN, "config.yaml": profile(settings)})
    with connect(Account()) as cloud:
        assert cloud.project_in("eu-west1", None) == sandbox
        assert cloud.project_in("eu-north1", None) == api.projects["eu-north1"]


@pytest.mark.parametrize("count", [0, 1, 5])
def test_a_listing_is_read_past_empty_pages_to_its_end(api, cloud, count):
    made = [api.add_filesystem(f"data-{number}") for number in range(count)]
    assert [each.metadata.id for each in cloud.filesystems.under(api.projects["eu-north1"])] == made


@pytest.mark.parametrize("method", ["FilesystemService/Create", "OperationService/Get"])
@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("refusal", [wire.unavailable, wire.rate_limited, wire.broken])
def test_a_passing_failure_or_a_lost_reply_makes_one_resource(api, cloud, method, when, refusal):
    api.inject(method, refusal(), when, times=2)

    assert create(cloud, api) == api.only("Filesystem").metadata.id
    assert len({key for called, key in api.calls if called == "FilesystemService/Create"}) == 1


def test_an_operation_is_polled_to_its_end(api, cloud):
    api.may_finish.clear()
    with ThreadPoolExecutor(1) as thread:
        made = thread.submit(create, cloud, api)
        eventually(lambda: sum(method == "OperationService/Get" for method, _ in api.calls) >= 2)
        was_done = made.done()
        api.may_finish.set()
    assert (was_done, made.result()) == (False, api.only("Filesystem").metadata.id)


def test_retries_end(api, cloud, monkeypatch):
    monkeypatch.setattr(backoff, "RETRY_TIMEOUT_S", 0.5)
    api.inject("*", wire.unavailable(), times=math.inf)
    with refused("service-unavailable", "could not read the filesystem x: upstream connect error"):
        cloud.filesystems.get("x")
    assert 2 <= len(api.calls) <= 5


@pytest.mark.parametrize("when", ["before", "in operation"])
@pytest.mark.parametrize(
    ("refusal", "code", "words"),
    [(wire.no_quota, "no-quota", "compute.instance.gpu.h100: limit 0"), (wire.no_capacity, "no-capacity", "gpu")],
)
def test_no_quota_and_no_capacity_are_told_apart_and_not_retried(api, cloud, when, refusal, code, words):
    api.inject("*/Create", refusal(), when)
    with refused(code, words):
        create(cloud, api)


def test_exhaustion_without_details_is_a_shortage_only_where_something_was_to_be_made(api, cloud):
    exhausted = wire.RefusalError(wire.Code.RESOURCE_EXHAUSTED, "exhausted")
    api.inject("OperationService/Get", exhausted)
    api.inject("FilesystemService/Get", exhausted)
    cloud.filesystems.delete(cloud.filesystems.get(create(cloud, api)))

    for when in ("before", "in operation"):
        api.inject("*/Create", exhausted, when)
        with refused("no-capacity"):
            create(cloud, api)


def test_not_found_is_none_and_a_bad_request_names_its_field(api, cloud):
    assert cloud.filesystems.get("computefilesystem-gone") is None
    with refused("cloud-refused", "size: from 1"):
        create(cloud, api, size=0)
