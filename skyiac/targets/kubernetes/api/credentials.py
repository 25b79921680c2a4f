"""What proves who a kubeconfig's user is: a token, a password, a certificate, or whatever a plugin hands out."""

import base64
import json
import math
import os
import re
import subprocess
import time
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from skyiac.targets.kubernetes.api.kubeconfig import Access, Json, access_to

_PLUGIN_EXTENSION = "client.authentication.k8s.io/exec"
_TOLD_TO_PLUGINS = ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url", "disable-compression")
_AUTH_PROVIDER_PLUGINS = {"gcp": "gke-gcloud-auth-plugin", "azure": "kubelogin"}
_OIDC_EXPIRY_MARGIN_S = 10  # The same as kubectl's, which renews no token earlier.
_KUBECTL_TIMEOUT_S = 60


@dataclass(frozen=True, repr=False)
class Credential:
    authorization: str | None = None
    key_pair: bytes | None = None
    """A certificate and its key, as PEM."""
    expires: float = math.inf


def credential_of(context: str, access: Access) -> Credential:
    """Returns the user's credential. Raises `OSError` or `ValueError`, with no secret in the message."""
    user = access.user
    key_pair = _pair(embedded_or_in_file(user, "client-certificate"), embedded_or_in_file(user, "client-key"))
    if token := Path(user["tokenFile"]).read_text() if user.get("tokenFile") else user.get("token"):
        return Credential(_bearer(token), key_pair)
    if user.get("username"):
        account = f"{user['username']}:{user.get('password', '')}"
        return Credential(f"Basic {base64.b64encode(account.encode()).decode()}", key_pair)
    if user.get("auth-provider"):
        return _from_auth_provider(context, user, key_pair)
    if user.get("exec") and not key_pair:
        return _from_plugin(user["exec"], access.cluster)
    return Credential(key_pair=key_pair)


def embedded_or_in_file(entry: Json, key: str) -> bytes | None:
    if data := entry.get(f"{key}-data"):
        return base64.b64decode(data)
    return Path(entry[key]).read_bytes() if entry.get(key) else None


def _pair(certificate: bytes | None, key: bytes | None) -> bytes | None:
    return b"\n".join((certificate, key or b"")) if certificate else None


def _bearer(token: object) -> str:
    text = str(token).strip()
    if not (text.isascii() and text.isprintable()):  # An HTTP library's complaint would quote it.
        raise ValueError("its token is not one line of ASCII")
    return f"Bearer {text}"


def _from_plugin(plugin: Json, cluster: Json) -> Credential:
    printed = _run_plugin(plugin, cluster)
    try:
        status = json.loads(printed)["status"]
        token, expiry = status.get("token"), status.get("expirationTimestamp")
        key_pair = _pair(*((status.get(key) or "").encode() for key in ("clientCertificateData", "clientKeyData")))
    except (ValueError, LookupError, TypeError, AttributeError):
        raise ValueError("its credential plugin printed no ExecCredential") from None
    if not (token or key_pair):
        raise ValueError("its credential plugin gave neither a token nor a certificate")
    return Credential(_bearer(token) if token else None, key_pair, _seconds(expiry) if expiry else math.inf)


def _run_plugin(plugin: Json, cluster: Json) -> bytes:
    # What is piped to `skyiac ssh` is not the plugin's to read. A link that it prints must be seen before it ends.
    is_interactive = plugin.get("interactiveMode") != "Never" and os.isatty(0)
    spec: Json = {"interactive": is_interactive}
    if plugin.get("provideClusterInfo"):
        spec["cluster"] = _cluster_info(cluster)
    request = {"apiVersion": plugin.get("apiVersion"), "kind": "ExecCredential", "spec": spec}
    variables = {str(each.get("name")): str(each.get("value", "")) for each in plugin.get("env") or ()}
    command = [str(word) for word in (plugin.get("command"), *(plugin.get("args") or ()))]
    try:
        ended = subprocess.run(
            command,
            env=os.environ | variables | {"KUBERNETES_EXEC_INFO": json.dumps(request, default=str)},
            stdin=None if is_interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=None if os.isatty(2) else subprocess.PIPE,
        )
    except FileNotFoundError:
        advice = " ".join(str(plugin.get("installHint") or "").split())
        raise ValueError(f"its credential plugin `{command[0]}` is not installed. {advice}".rstrip(". ")) from None
    if ended.returncode:
        said = (ended.stderr or b"").decode(errors="replace").strip()
        raise ValueError(f"its credential plugin failed with code {ended.returncode}. {said}".rstrip(". "))
    return ended.stdout


def _cluster_info(cluster: Json) -> Json:
    info = {key: cluster[key] for key in _TOLD_TO_PLUGINS if key in cluster}
    if authority := embedded_or_in_file(cluster, "certificate-authority"):
        info["certificate-authority-data"] = base64.b64encode(authority).decode()
    extensions = {each.get("name"): each.get("extension") for each in cluster.get("extensions") or ()}
    return info | {"config": extensions.get(_PLUGIN_EXTENSION)}


def _seconds(timestamp: str) -> float:
    """Parses an RFC 3339 time to epoch seconds. Python 3.10 reads neither a `Z` nor nanoseconds."""
    return datetime.fromisoformat(re.sub(r"\.\d+", "", timestamp).replace("Z", "+00:00")).timestamp()


def _from_auth_provider(context: str, user: Json, key_pair: bytes | None) -> Credential:
    """Returns the token of the `oidc` auth-provider, the only one that `kubectl` still has.

    `kubectl` renews an expired token. Issuers may rotate the refresh token, so a renewal has to rewrite the kubeconfig.
    """
    if (name := user["auth-provider"].get("name")) != "oidc":
        plugin = _AUTH_PROVIDER_PLUGINS.get(name, "a credential plugin")
        raise ValueError(f"Kubernetes has no auth-provider `{name}` any more: use {plugin} instead")
    token, expires = _id_token(user)
    if expires <= time.time():
        stderr = _refresh_with_kubectl(context)
        token, expires = _id_token(access_to(context).user)
        if expires <= time.time():
            raise ValueError(f"its OIDC token has expired, and kubectl did not renew it. {stderr}".rstrip(". "))
    return Credential(_bearer(token), key_pair, expires)


def _id_token(user: Json) -> tuple[str, float]:
    """Returns the user's OIDC token and when to renew it. One that is missing or damaged counts as expired."""
    try:
        token = user["auth-provider"]["config"]["id-token"]
        claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
        return token, claims.get("exp", math.inf) - _OIDC_EXPIRY_MARGIN_S
    except (ValueError, LookupError, TypeError, AttributeError):
        return "", 0


def _refresh_with_kubectl(context: str) -> str:
    """Makes `kubectl` send a request, before which it renews the token. Returns its error output."""
    command = ["kubectl", f"--context={context}", "get", "--raw=/version"]
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_KUBECTL_TIMEOUT_S)
    except FileNotFoundError:
        raise ValueError("its OIDC token has expired. Install kubectl, which renews it") from None
    except subprocess.TimeoutExpired:
        return f"It took more than {_KUBECTL_TIMEOUT_S} s"
    return done.stderr.decode(errors="replace").strip()
