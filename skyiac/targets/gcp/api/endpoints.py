"""Where Google's APIs are."""

import os
from typing import Literal

Service = Literal["compute", "storage", "tpu_v2", "resource_manager", "logging"]

_DEFAULTS: dict[Service, str] = {
    "compute": "https://compute.googleapis.com/compute/v1/",
    "storage": "https://storage.googleapis.com/storage/v1/",
    "tpu_v2": "https://tpu.googleapis.com/v2/",
    "resource_manager": "https://cloudresourcemanager.googleapis.com/v1/",
    "logging": "https://logging.googleapis.com/v2/",
}
_VARIABLES = {service: f"GOOGLE_{service.upper()}_CUSTOM_ENDPOINT" for service in _DEFAULTS}
ENDPOINT_VARIABLES = tuple(_VARIABLES.values())


def endpoint(service: Service) -> str:
    """Returns a service's base URL. It reads the same variables as Google's provider, so that both agree."""
    return (os.environ.get(_VARIABLES[service]) or _DEFAULTS[service]).rstrip("/") + "/"
