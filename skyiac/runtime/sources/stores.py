"""Builds rclone's environment for an object store, from credentials in the usual variables and files."""

from __future__ import annotations

import configparser
import json
import os
from contextlib import suppress
from typing import Mapping

from skyiac.runtime.directory import read_text, write_durably
from skyiac.runtime.wire import AgentError

REMOTE = "store"
"""The store's name in rclone, as in `store:bucket/key`."""
OPTION_PREFIX = f"RCLONE_CONFIG_{REMOTE.upper()}_"

_FIELDS = {
    "ACCESS_KEY_ID": "access_key_id",
    "SECRET_ACCESS_KEY": "secret_access_key",
    "SESSION_TOKEN": "session_token",
    "REGION": "region",
    "ENDPOINT_URL": "endpoint",
}
_ALIASES = {"AWS_DEFAULT_REGION": "AWS_REGION", "AWS_ENDPOINT_URL_S3": "AWS_ENDPOINT_URL"}
_GOOGLE_KEY = "GOOGLE_CREDENTIALS"


def variables_of(store: str, variables: Mapping[str, str]) -> dict[str, str]:
    """The variables that configure `store`."""
    names = [_GOOGLE_KEY] if store == "gcs" else [f"{_prefix(store)}_{field}" for field in _FIELDS]
    spelt_out = {**{usual: variables.get(alias, "") for alias, usual in _ALIASES.items()}, **variables}
    return {name: spelt_out[name] for name in names if spelt_out.get(name)}


def without_keys(variables: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in variables.items() if name.endswith(("_REGION", "_ENDPOINT_URL"))}


def has_keys(variables: Mapping[str, str]) -> bool:
    return any(name == _GOOGLE_KEY or name.endswith("_ACCESS_KEY_ID") for name in variables)


def merge_variables(base: Mapping[str, str], override: Mapping[str, str]) -> dict[str, str]:
    """Merge two sets of variables.

    Keys are replaced together: one identity's session token would break another's key.
    """
    return {**(without_keys(base) if has_keys(override) else base), **override}


def own_variables(store: str, env: Mapping[str, str]) -> dict[str, str]:
    """The user's own settings for `store`, from `env` and from the files that SkyPilot reads too."""
    home = env.get("HOME", "/")
    if store == "gcs":
        usual = f"{home}/.config/gcloud/application_default_credentials.json"
        found = {_GOOGLE_KEY: read_text(env.get("GOOGLE_APPLICATION_CREDENTIALS", usual)) or ""}
    else:
        profile = env.get("AWS_PROFILE", "default") if store == "s3" else store
        files = [
            env.get("AWS_CONFIG_FILE", f"{home}/.aws/config"),
            env.get("AWS_SHARED_CREDENTIALS_FILE", f"{home}/.aws/credentials"),
            f"{home}/.cloudflare/r2.credentials",
            f"{home}/.nebius/config",
            f"{home}/.nebius/credentials",
        ]
        account = store == "r2" and (read_text(f"{home}/.cloudflare/accountid") or "").strip()
        settings = {"ENDPOINT_URL": f"https://{account}.r2.cloudflarestorage.com"} if account else {}
        for file in files if store != "s3" else files[:2]:
            settings.update(_profile(file, profile))
        found = {f"{_prefix(store)}_{field}": value for field, value in settings.items()}
    return merge_variables(variables_of(store, found), variables_of(store, env))


def auth_environments(
    store: str, variables: Mapping[str, str], env: Mapping[str, str], scratch: str, *, has_role: bool
) -> list[dict[str, str]]:
    """The environments to try, in order: one with an identity, and one with none, for public buckets.

    Only with `has_role` may rclone ask the machine's metadata service. `scratch` is a private directory for key files.
    """
    base = {name: value for name, value in env.items() if not name.startswith("RCLONE_")}
    base.update(RCLONE_CONFIG=os.devnull, AWS_EC2_METADATA_DISABLED=str(not has_role).lower())
    if store == "gcs":
        options = {"type": "gcs", "bucket_policy_only": "true"}
        if key := variables.get(_GOOGLE_KEY):
            base["GOOGLE_APPLICATION_CREDENTIALS"] = f"{scratch}/google.json"
            write_durably(base["GOOGLE_APPLICATION_CREDENTIALS"], key.encode())
            options["project_number"] = _google_project(key)
        candidates = [{**options, "env_auth": "true"}] * bool(key or has_role) + [{**options, "anonymous": "true"}]
    else:
        signed = _s3_options(store, variables)
        anonymous = {name: value for name, value in signed.items() if not name.endswith(("_id", "_key", "_token"))}
        # Single sign-on and assumed roles have no keys to read: rclone's own AWS library follows those.
        has_chain = store == "s3" and (
            has_role or "AWS_ROLE_ARN" in env or os.path.exists(f"{env['HOME']}/.aws/config")
        )
        candidates = [signed] if has_keys(variables) else [{**anonymous, "env_auth": "true"}] * has_chain
        candidates.append(anonymous)
    return [
        {**base, **{OPTION_PREFIX + name.upper(): value for name, value in candidate.items()}}
        for candidate in candidates
    ]


def _prefix(store: str) -> str:
    return "AWS" if store == "s3" else store.upper()


def _s3_options(store: str, variables: Mapping[str, str]) -> dict[str, str]:
    prefix = _prefix(store)
    options = {_FIELDS[name[len(prefix) + 1 :]]: value for name, value in variables.items()}
    if store == "nebius" and "region" in options:
        options.setdefault("endpoint", f"https://storage.{options['region']}.nebius.cloud")
    if store != "s3" and "endpoint" not in options:
        hint = f"set {prefix}_ENDPOINT_URL under `envs`"
        raise AgentError("bucket-refused", f"the address of the {store} store is not known", hint)
    provider = "Cloudflare" if store == "r2" else "Other" if "endpoint" in options else "AWS"
    return {"type": "s3", "provider": provider, **options}


def _profile(file: str, profile: str) -> dict[str, str]:
    parser = configparser.RawConfigParser(strict=False)
    with suppress(configparser.Error):
        parser.read_string((read_text(file) or "").lstrip("\ufeff"))
    sections = [parser[name] for name in (profile, f"profile {profile}") if parser.has_section(name)]
    return {key.upper().replace("AWS_", "", 1): value for section in sections for key, value in section.items()}


def _google_project(key: str) -> str:
    with suppress(ValueError, AttributeError):
        fields = json.loads(key)
        return str(fields.get("project_id") or fields.get("quota_project_id") or "")
    return ""
