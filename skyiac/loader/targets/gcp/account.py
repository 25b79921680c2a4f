"""The credentials and project that this machine is set up with, judged from its files and variables alone."""

import json
import os
from configparser import ConfigParser
from configparser import Error as ConfigError
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from skyiac.errors import SkyiacError

# In the order in which Google's provider reads them.
_TOKEN_VARIABLE = "GOOGLE_OAUTH_ACCESS_TOKEN"
_KEY_VARIABLES = (
    "GOOGLE_CREDENTIALS", "GOOGLE_CLOUD_KEYFILE_JSON", "GCLOUD_KEYFILE_JSON", "GOOGLE_APPLICATION_CREDENTIALS",
)  # fmt: skip
_PROJECT_VARIABLES = ("GOOGLE_PROJECT", "GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT", "CLOUDSDK_CORE_PROJECT")
LOG_IN = "run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS to a key file"


@dataclass(frozen=True)
class Credentials:
    origin: str
    """A variable or a file, fit to show."""
    project: str | None = None


def find_credentials() -> Credentials:
    if os.environ.get(_TOKEN_VARIABLE):
        return Credentials(_TOKEN_VARIABLE)
    for variable in _KEY_VARIABLES:
        if value := os.environ.get(variable):
            return _read_key(value, variable)
    default = Path.home() / ".config" / "gcloud" / "application_default_credentials.json"
    if not os.path.exists(default):
        raise SkyiacError("no-credentials", "this machine has no credentials for GCP", LOG_IN)
    return _read_key(str(default), str(default))


def default_project() -> str | None:
    named = next((os.environ[variable] for variable in _PROJECT_VARIABLES if os.environ.get(variable)), None)
    with suppress(SkyiacError):
        return named or _gcloud_project() or find_credentials().project
    return None


def _read_key(path_or_json: str, origin: str) -> Credentials:
    """No message quotes the value, which may be the key itself."""
    try:
        is_json = path_or_json.lstrip().startswith("{")
        key = json.loads(path_or_json if is_json else Path(path_or_json).expanduser().read_bytes())
    except OSError as error:
        raise SkyiacError("no-credentials", f"cannot read the key of {origin}: {error.strerror}", LOG_IN) from None
    except ValueError:
        key = None
    if not isinstance(key, dict) or "type" not in key:
        raise SkyiacError("no-credentials", f"{origin} does not give Google credentials", LOG_IN)
    return Credentials(origin, key.get("project_id") or key.get("quota_project_id"))


def _gcloud_project() -> str | None:
    directory = Path(os.environ.get("CLOUDSDK_CONFIG") or Path.home() / ".config" / "gcloud")
    active = os.environ.get("CLOUDSDK_ACTIVE_CONFIG_NAME")
    with suppress(OSError):
        active = active or (directory / "active_config").read_text().strip()
    settings = ConfigParser(interpolation=None)
    with suppress(ConfigError, UnicodeError):
        settings.read(directory / "configurations" / f"config_{active or 'default'}", encoding="utf-8-sig")
    return settings.get("core", "project", fallback=None) or None
