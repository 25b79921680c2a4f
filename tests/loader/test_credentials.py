"""Whether Nebius and RunPod count as set up, from files and variables alone."""

import sys
from pathlib import Path

import pytest

from skyiac.compiler.model.config import Config
from skyiac.errors import SkyiacError
from skyiac.loader.targets import discovery_for, require_account
from skyiac.provider.registry import resource_type
from skyiac.targets.nebius.config import NebiusConfig
from tests.support.files import write_files

CONFIG = Config.model_construct()
PERSON = "profiles: {me: {auth-type: federation, federation-endpoint: auth, federation-id: f}}"


@pytest.mark.parametrize(
    ("cloud", "files", "is_enabled"),
    [
        ("nebius", {}, False),
        ("nebius", {".nebius/credentials": "[nebius]", ".nebius/NEBIUS_TENANT_ID.txt": "tenant-1"}, False),
        ("nebius", {".nebius/NEBIUS_IAM_TOKEN.txt": "\n", ".nebius/config.yaml": "profiles: {}"}, False),
        ("nebius", {".nebius/credentials.json": '{"canary": '}, False),
        ("nebius", {".nebius/NEBIUS_IAM_TOKEN.txt": "canary\n"}, True),
        ("nebius", {".nebius/credentials.json": '{"subject-credentials": {"private-key": "canary"}}'}, True),
        ("nebius", {".nebius/config.yaml": PERSON}, True),
        ("runpod", {}, False),
        ("runpod", {".runpod/config.toml": 'apikey = ""'}, False),
        ("runpod", {".runpod/config.toml": "api_key = canary"}, False),
        ("runpod", {".runpod/config.toml": '\ufeff[default]\r\napi_key = "canary"\r\n'}, True),
        ("runpod", {".runpod/config.toml": 'apikey = "canary"'}, True),
    ],
)
def test_a_cloud_is_enabled_by_its_credentials_which_no_message_quotes(cloud, files, is_enabled):
    write_files(Path.home(), files)
    assert discovery_for(cloud).is_enabled(CONFIG) == is_enabled
    try:
        said = require_account(cloud, CONFIG)
    except SkyiacError as error:
        said = str(error)
    assert "canary" not in said


def test_a_profile_that_is_signed_out_says_how_to_sign_in():
    expired = "tokens: {federation/auth/f/me: {token: old, expires_at: 1}}"
    write_files(Path.home() / ".nebius", {"config.yaml": PERSON, "credentials.yaml": expired})
    with pytest.raises(SkyiacError, match="nebius iam get-access-token"):
        require_account("nebius", CONFIG)


@pytest.mark.parametrize(
    ("path", "words"),
    [("key.json", "is relative"), ("~no-such-user/key.json", "is relative"), ("~/typo.json", "does not exist")],
)
def test_the_configs_key_file_is_one_that_the_plugin_finds_too(monkeypatch, path, words):
    write_files(Path.home(), {"key.json": '{"subject-credentials": {}}', ".nebius/NEBIUS_IAM_TOKEN.txt": "other"})
    monkeypatch.chdir(Path.home())
    config = Config.model_construct(nebius=NebiusConfig.model_construct(credentials_file_path=path))
    with pytest.raises(SkyiacError, match=words):
        require_account("nebius", config)


def test_without_the_sdk_the_message_has_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "nebius", None)
    with pytest.raises(SkyiacError, match=r"pip install 'skyiac\[nebius\]'"):
        require_account("nebius", CONFIG)


def test_a_stack_that_needs_a_missing_sdk_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "nebius.api.nebius.compute", None)
    monkeypatch.delitem(sys.modules, "skyiac.targets.nebius.provider.instance", raising=False)
    with pytest.raises(SkyiacError, match=r"pip install 'skyiac\[nebius\]'"):
        resource_type("skyiac:nebius:Instance")
