"""The RunPod API key that this machine is set up with. No message quotes it."""

import os
import sys
from dataclasses import dataclass, field
from pathlib import Path

from skyiac.errors import SkyiacError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

SET_KEY = "make an API key in RunPod's console, then set RUNPOD_API_KEY or run `runpod config`"
_VARIABLE = "RUNPOD_API_KEY"


@dataclass(frozen=True)
class Credentials:
    origin: str
    """The variable or file that the key came from, safe to show."""
    key: str = field(repr=False)


def find_credentials() -> Credentials:
    path = Path.home() / ".runpod" / "config.toml"
    key = os.environ.get(_VARIABLE, "").strip()
    found = Credentials(_VARIABLE, key) if key else Credentials(str(path), _key_in(path))
    if not found.key:
        raise SkyiacError("no-credentials", "this machine has no API key for RunPod", SET_KEY)
    if not (found.key.isascii() and found.key.isprintable()):
        raise SkyiacError("no-credentials", f"{found.origin} does not hold a RunPod API key", SET_KEY)
    return found


def _key_in(path: Path) -> str:
    """Returns the key in a config file. RunPod's Python client writes it under a profile, `runpodctl` at the top."""
    try:
        settings = tomllib.loads(path.read_text("utf-8-sig"))
    except (FileNotFoundError, NotADirectoryError):
        return ""
    except OSError as error:
        raise SkyiacError("no-credentials", f"cannot read {path}: {error.strerror}") from None
    except ValueError:
        raise SkyiacError("no-credentials", f"{path} is damaged", SET_KEY) from None
    profile = settings.get("default")
    keys = (
        profile.get("api_key") if isinstance(profile, dict) else None,
        settings.get("apikey"),
        settings.get("apiKey"),
    )
    return next((key.strip() for key in keys if isinstance(key, str) and key.strip()), "")
