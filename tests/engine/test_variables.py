"""The engine and its plugins run in another directory than the user's."""

import json
from pathlib import Path

import pytest

from skyiac.engine.variables import with_absolute_paths
from skyiac.engine.workspace import Workspace


@pytest.fixture(autouse=True)
def _in_a_directory_with_a_key(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a:key.json").write_text('[{"name": "from the key"}]')


def test_the_engine_reads_a_file_that_a_variable_names_by_a_relative_path(tmp_path, monkeypatch):
    Path("engine").write_text('#!/bin/sh\n[ "$1" = version ] && echo v3.200.0 || cat "$GOOGLE_CREDENTIALS"\n')
    Path("engine").chmod(0o755)
    monkeypatch.setenv("SKYIAC_PULUMI", "./engine")
    monkeypatch.setenv("GOOGLE_CREDENTIALS", "a:key.json")

    assert list(Workspace("skyiac", f"file://{tmp_path}", "").list_stacks()) == ["from the key"]


def test_each_kind_of_path_is_made_absolute(tmp_path):
    names = """
        GOOGLE_CREDENTIALS GOOGLE_APPLICATION_CREDENTIALS GOOGLE_CLOUD_KEYFILE_JSON GCLOUD_KEYFILE_JSON AWS_CA_BUNDLE
        CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE AWS_WEB_IDENTITY_TOKEN_FILE AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE
        AZURE_CLIENT_CERTIFICATE_PATH AZURE_CONFIG_DIR PULUMI_CONFIG_PASSPHRASE_FILE REQUESTS_CA_BUNDLE SSH_AUTH_SOCK
        RCLONE_CONFIG SKYIAC_SSH_POOLS VAULT_CACERT PGSSLROOTCERT XDG_CONFIG_HOME PIP_CERT
    """.split()  # noqa: SIM905
    assert with_absolute_paths(dict.fromkeys(names, "a:key.json")) == dict.fromkeys(names, f"{tmp_path}/a:key.json")
    assert with_absolute_paths({"PULUMI_HOME": "new", "KUBECONFIG": "a:/b:~/c", "PATH": "bin::/bin"}) == {
        "PULUMI_HOME": f"{tmp_path}/new",
        "KUBECONFIG": f"{tmp_path}/a:/b:{Path.home()}/c",
        "PATH": f"{tmp_path}/bin::/bin",
    }


def test_what_is_no_path_stays_as_it_is():
    env = {
        "GOOGLE_CREDENTIALS": json.dumps({"private_key": "a/b:c" * 2000}),
        "GOOGLE_PROJECT": "a:key.json",
        "AWS_PROFILE": "a:key.json",
        "AWS_SDK_LOAD_CONFIG": "1",
        "PULUMI_HOME": "",
    }
    assert with_absolute_paths(env) == env
