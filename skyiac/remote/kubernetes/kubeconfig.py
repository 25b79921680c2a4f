"""The user's contexts, and logging in to one."""

import logging
import os
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

import yaml

from skyiac.errors import SkyiacError
from skyiac.remote.transport import UnreachableError

IN_CLUSTER = "in-cluster"
"""The context of a skyiac that runs in a pod and has no kubeconfig."""
_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


@dataclass(frozen=True)
class Contexts:
    namespaces: dict[str, str]
    """The default namespace of each context."""
    current: str | None


@dataclass(frozen=True)
class Login:
    server: str
    tls: ssl.SSLContext
    tls_name: str | None
    proxy: str | None
    headers: dict[str, str] = field(repr=False)


def kubeconfig_paths() -> tuple[Path, ...]:
    listed = (os.environ.get("KUBECONFIG") or "~/.kube/config").split(os.pathsep)
    return tuple(path for name in listed if name and os.path.isfile(path := Path(name).expanduser()))


def read_contexts() -> Contexts:
    """Merged as `kubectl` merges: the first file to set something wins. Runs no credential plugin."""
    namespaces: dict[str, str] = {}
    current = None
    for path in kubeconfig_paths():
        document = _read(path)
        current = current or document.get("current-context")
        try:
            for entry in document.get("contexts") or ():
                namespaces.setdefault(str(entry["name"]), str(entry["context"].get("namespace") or "default"))
        except (KeyError, TypeError, AttributeError):
            raise _unreadable(path, "a context lacks its name or its settings") from None
    if not namespaces and "KUBERNETES_SERVICE_HOST" in os.environ and _OWN_NAMESPACE.exists():
        return Contexts({IN_CLUSTER: _OWN_NAMESPACE.read_text().strip()}, IN_CLUSTER)
    return Contexts(namespaces, str(current) if current else None)


def _read(path: Path) -> dict[str, Any]:
    try:
        document = yaml.load(path.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader)) or {}
    except OSError as error:
        raise _unreadable(path, error.strerror) from None
    except yaml.YAMLError:  # Its text would quote the file, which holds keys.
        raise _unreadable(path, "it is not valid YAML") from None
    if not isinstance(document, dict):
        raise _unreadable(path, "it is not a map")
    return document


def _unreadable(path: Path, why: str | None) -> SkyiacError:
    return SkyiacError("bad-kubeconfig", f"cannot read the kubeconfig {path}: {why}", "try `kubectl config view`")


def log_in(context: str) -> Login:
    """Runs the context's credential plugin, if it has one."""
    kubernetes: Any = import_module("kubernetes")  # Slow to import, and only half typed.

    if context not in read_contexts().namespaces:
        raise UnreachableError(
            f"your kubeconfig has no context `{context}`", "add it, or point KUBECONFIG at a file that has it"
        )
    settings = kubernetes.client.Configuration()
    settings.proxy = None
    files = os.pathsep.join(str(path) for path in kubeconfig_paths() if _read(path))  # It fails on an empty one.
    try:
        with _logged_errors_raised():
            if context == IN_CLUSTER and not files:
                kubernetes.config.load_incluster_config(settings)
            else:
                kubernetes.config.load_kube_config(files, context, settings)
            headers = {each["key"]: each["value"] for each in settings.auth_settings().values() if each["value"]}
        tls = _tls(settings)
    except (kubernetes.config.ConfigException, OSError, ValueError) as error:
        hint = f"check that `kubectl --context {context} get pods` works"
        raise UnreachableError(f"cannot log in to the context `{context}`: {error}", hint) from None
    proxy = settings.proxy or _proxy_from_environment(settings.host)
    return Login(settings.host, tls, settings.tls_server_name, proxy, headers)


def _proxy_from_environment(server: str) -> str | None:
    from requests.utils import get_environ_proxies, select_proxy  # Unlike urllib, it knows address ranges in NO_PROXY.

    return select_proxy(server, get_environ_proxies(server))


def _tls(settings: Any) -> ssl.SSLContext:
    # Not `create_default_context`: from Python 3.13 its strictness rejects the authorities of older clusters.
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if not settings.verify_ssl:
        tls.check_hostname = False
        tls.verify_mode = ssl.CERT_NONE
    elif settings.ssl_ca_cert:
        tls.load_verify_locations(settings.ssl_ca_cert)
    else:
        tls.load_default_certs()
    if settings.cert_file:
        tls.load_cert_chain(settings.cert_file, settings.key_file)
    return tls


@contextmanager
def _logged_errors_raised() -> Iterator[None]:
    """When a credential plugin fails, the official client only logs it, and goes on as an anonymous user."""
    thread = threading.get_ident()
    errors: list[str] = []

    class Collector(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if record.thread == thread:
                errors.append(record.getMessage())

    collector = Collector(logging.ERROR)
    logging.root.addHandler(collector)
    try:
        yield
    finally:
        logging.root.removeHandler(collector)
    if errors:
        raise ValueError(f"its credential plugin failed: {errors[0].removeprefix('exec: ')}")
