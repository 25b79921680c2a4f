"""Makes the paths in environment variables absolute, since the engine and its plugins run in another directory."""

import os
import re
from collections.abc import Mapping

_PATHS = frozenset({
    "AWS_CA_BUNDLE", "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE", "CLOUDSDK_CONFIG",
    "HOME", "PULUMI_CREDENTIALS_PATH", "PULUMI_HOME", "SSL_CERT_FILE", "TMPDIR",
})  # fmt: skip
"""These always hold a path, even if it does not exist yet."""
_LISTS = frozenset({"KUBECONFIG", "KUBE_CONFIG_PATHS", "LD_LIBRARY_PATH", "PATH", "PYTHONPATH", "SSL_CERT_DIR"})
_MAY_BE_PATH = re.compile(
    r"(BUNDLE|CAINFO|CERT|CERTIFICATE|CERTS|CONFIG|CREDENTIALS|DIR|(?<!PRO)FILE|FILE_JSON|FILE_OVERRIDE|HOME|PATH|SOCK"
    r"|_ASKPASS|_FIND_LINKS|_LOCATION|_POOLS|_PYTHON|_CLIENT_KEY)$"
)
"""Credential helpers and clouds' SDKs read more variables than can be listed, and some take a path or its content."""


def with_absolute_paths(env: Mapping[str, str]) -> dict[str, str]:
    return {name: _resolved(name, value) for name, value in env.items()}


def _resolved(name: str, value: str) -> str:
    if name in _LISTS:
        # An empty entry or `.` asks for the directory of whichever process searches.
        return os.pathsep.join(each if each in ("", ".") else _absolute(each) for each in value.split(os.pathsep))
    if value and (name in _PATHS or (_MAY_BE_PATH.search(name) and os.path.exists(os.path.expanduser(value)))):
        return _absolute(value)
    return value


def _absolute(path: str) -> str:
    """Returns the absolute path without normalising it, since `link/..` is not `.`."""
    path = os.path.expanduser(path)
    return path if os.path.isabs(path) else os.path.join(os.getcwd(), path)
