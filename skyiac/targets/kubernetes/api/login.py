"""Logging in to a context, by the rules of `kubectl`, which are also those of the Pulumi plugin.

The official Python client has others (it ignores impersonation, for one), and takes longer to import than a quick
command takes to run.
"""

import ipaddress
import math
import os
import ssl
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import quote, urlsplit

from skyiac.remote.transport import UnreachableError
from skyiac.targets.kubernetes.api.credentials import Credential, credential_of, embedded_or_in_file
from skyiac.targets.kubernetes.api.kubeconfig import Json, access_to


@dataclass(frozen=True)
class Login:
    server: str
    tls: ssl.SSLContext
    tls_name: str | None
    proxy: str | None
    headers: tuple[tuple[str, str], ...] = field(repr=False)
    expires: float = math.inf

    @property
    def has_expired(self) -> bool:
        return time.time() >= self.expires


def log_in(context: str) -> Login:
    """Runs the context's credential plugin, if it has one."""
    access = access_to(context)
    cluster, server = access.cluster, str(access.cluster["server"]).rstrip("/")
    server = server if "://" in server else f"https://{server}"
    try:
        proxy = _proxy(server, cluster.get("proxy-url"))
        credential = credential_of(context, access) if server.startswith("https:") else Credential()
        authorization = [("Authorization", credential.authorization)] if credential.authorization else []
        headers = (*authorization, *_impersonation(access.user))
        return Login(
            server, _tls(cluster, credential), cluster.get("tls-server-name"), proxy, headers, credential.expires
        )
    except (OSError, ValueError) as error:
        hint = f"check that `kubectl --context {context} get pods` works"
        raise UnreachableError(f"cannot log in to the context `{context}`: {error}", hint) from None


def _impersonation(user: Json) -> Iterator[tuple[str, str]]:
    if not user.get("as"):
        return
    yield "Impersonate-User", str(user["as"])
    if user.get("as-uid"):
        yield "Impersonate-Uid", str(user["as-uid"])
    for group in user.get("as-groups") or ():
        yield "Impersonate-Group", str(group)
    for key, values in (user.get("as-user-extra") or {}).items():
        yield from ((f"Impersonate-Extra-{quote(key, safe='')}", str(value)) for value in values)


def _tls(cluster: Json, credential: Credential) -> ssl.SSLContext:
    # Not `create_default_context`: from Python 3.13 its strictness rejects the authorities of older clusters.
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # A cluster's authority may be an intermediate one.
    if cluster.get("insecure-skip-tls-verify"):
        tls.check_hostname = False
        tls.verify_mode = ssl.CERT_NONE
    elif authority := embedded_or_in_file(cluster, "certificate-authority"):
        tls.load_verify_locations(cadata=authority.decode("ascii", "ignore"))
    else:
        tls.load_default_certs()
    if credential.key_pair:
        with tempfile.NamedTemporaryFile(buffering=0) as file:  # `ssl` takes a key in no other way.
            file.write(credential.key_pair)
            tls.load_cert_chain(file.name)
    return tls


def _proxy(server: str, named: str | None) -> str | None:
    proxy = named or _proxy_from_environment(server)
    proxy = f"http://{proxy}" if proxy and "://" not in proxy else proxy
    if proxy and not proxy.startswith("http"):
        raise UnreachableError("skyiac cannot reach Kubernetes through a SOCKS proxy", "use an HTTP proxy or a tunnel")
    return proxy


def _proxy_from_environment(server: str) -> str | None:
    """Go reads neither ALL_PROXY nor the system's settings, and never takes a proxy to this machine."""
    url = urlsplit(server)
    proxy = os.environ.get(f"{url.scheme.upper()}_PROXY") or os.environ.get(f"{url.scheme}_proxy")
    if not proxy or _is_loopback(url.hostname or ""):
        return None
    from requests.utils import should_bypass_proxies  # Unlike urllib, it knows address ranges in NO_PROXY.

    return None if should_bypass_proxies(server, None) else proxy


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"
