"""The project that this machine is set up for, judged from its files and variables alone."""

import os
from configparser import ConfigParser
from configparser import Error as ConfigError
from contextlib import suppress
from pathlib import Path

from skyiac.compiler.model.config import Config
from skyiac.errors import SkyiacError
from skyiac.targets.gcp.api.credentials import find_credentials
from skyiac.targets.gcp.config import GcpConfig

_PROJECT_VARIABLES = ("GOOGLE_PROJECT", "GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT", "CLOUDSDK_CORE_PROJECT")


def require_project(config: Config) -> str:
    if not (project := config.section(GcpConfig).project_id or default_project()):
        hint = "set `gcp.project_id` in .skyiac.yaml, or run `gcloud config set project PROJECT`"
        raise SkyiacError("no-project", "no GCP project is chosen", hint)
    return project


def default_project() -> str | None:
    named = next((os.environ[variable] for variable in _PROJECT_VARIABLES if os.environ.get(variable)), None)
    with suppress(SkyiacError):
        return named or _gcloud_project() or find_credentials().project
    return None


def _gcloud_project() -> str | None:
    directory = Path(os.environ.get("CLOUDSDK_CONFIG") or Path.home() / ".config" / "gcloud")
    active = os.environ.get("CLOUDSDK_ACTIVE_CONFIG_NAME")
    with suppress(OSError):
        active = active or (directory / "active_config").read_text().strip()
    settings = ConfigParser(interpolation=None)
    with suppress(ConfigError, UnicodeError):
        settings.read(directory / "configurations" / f"config_{active or 'default'}", encoding="utf-8-sig")
    return settings.get("core", "project", fallback=None) or None
