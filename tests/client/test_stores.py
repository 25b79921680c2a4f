from pathlib import Path

import pytest

from skyiac.client.buckets import variables_for
from skyiac.runtime.sources.stores import auth_environments
from skyiac.runtime.wire import AgentError
from tests.support.files import write_files


@pytest.fixture(autouse=True)
def _credential_files(monkeypatch):
    monkeypatch.setattr("os.environ", {"HOME": str(Path.home())})
    files = {
        ".aws/credentials": "\ufeff[default]\r\naws_access_key_id = own\r\naws_secret_access_key = 100%\r\n"
        "aws_session_token = t\r\n[nebius]\naws_access_key_id = n\n",
        ".aws/config": "[default]\nregion = eu-west-1\n[profile nebius]\nregion = eu-north1\n",
        ".cloudflare/r2.credentials": "[r2]\naws_access_key_id = r\n",
        ".cloudflare/accountid": "abc\n",
        ".config/gcloud/application_default_credentials.json": '{"quota_project_id": "lab"}',
    }
    write_files(Path.home(), files)


def options(store, variables, scratch="", has_role=False):
    ways = auth_environments(store, variables, {"HOME": "/nowhere"}, str(scratch), has_role=has_role)
    prefix = "RCLONE_CONFIG_STORE_"
    return [{name.removeprefix(prefix).lower(): way[name] for name in way if name.startswith(prefix)} for way in ways]


@pytest.mark.parametrize("store", ["s3", "gcs", "r2", "nebius"])
def test_the_users_keys_stay_here_unless_they_are_asked_for(store):
    assert all(name.endswith(("REGION", "URL")) for name in variables_for(store, {}, with_own_keys=False))
    assert any(name.endswith(("KEY_ID", "CREDENTIALS")) for name in variables_for(store, {}, with_own_keys=True))


def test_the_tasks_keys_replace_all_of_the_users():
    assert variables_for("s3", {"AWS_ACCESS_KEY_ID": "task", "HF_TOKEN": "x"}, with_own_keys=True) == {
        "AWS_ACCESS_KEY_ID": "task",
        "AWS_REGION": "eu-west-1",
    }


@pytest.mark.parametrize(
    ("store", "key", "endpoint"),
    [
        ("s3", "own", None),
        ("r2", "r", "https://abc.r2.cloudflarestorage.com"),
        ("nebius", "n", "https://storage.eu-north1.nebius.cloud"),
    ],
)
def test_each_store_has_its_own_key_and_address_and_falls_back_to_no_key(store, key, endpoint):
    signed, public = options(store, variables_for(store, {}, with_own_keys=True))
    assert (signed["access_key_id"], signed.get("endpoint")) == (key, endpoint)
    assert not {"access_key_id", "secret_access_key", "session_token", "env_auth"} & set(public)


@pytest.mark.parametrize("store", ["s3", "gcs"])
def test_only_a_node_with_a_role_asks_the_metadata_service(store):
    assert [way.get("env_auth") for way in options(store, {})] == [None]
    assert [way.get("env_auth") for way in options(store, {}, has_role=True)] == ["true", None]


def test_a_google_key_goes_to_a_private_file(tmp_path):
    signed, _ = options("gcs", variables_for("gcs", {}, with_own_keys=True), tmp_path)
    assert signed["project_number"] == "lab"
    assert (tmp_path / "google.json").stat().st_mode & 0o777 == 0o600


def test_a_store_with_no_known_address_is_refused():
    with pytest.raises(AgentError, match="address of the r2 store"):
        options("r2", {"R2_ACCESS_KEY_ID": "r"})
