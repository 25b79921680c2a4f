"""Names, labels and annotations, within Kubernetes' rules."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from skyiac.compiler.diagnostics import Diagnostics, Span
from skyiac.targets.kubernetes.compile.sections import Manifest
from skyiac.targets.kubernetes.config import ContextConfig

CLUSTER_LABEL = "skyiac-cluster"
_OWN_LABELS = {"app.kubernetes.io/managed-by": "skyiac"}
_API_VERSIONS = {
    "StatefulSet": "apps/v1",
    "DaemonSet": "apps/v1",
    "Ingress": "networking.k8s.io/v1",
    "NetworkPolicy": "networking.k8s.io/v1",
    "Middleware": "traefik.io/v1alpha1",
}
_LONGEST_NAME = 52  # A StatefulSet adds 11 characters to its name, for a label of at most 63.
_WORD = "[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_DNS_LABEL = "[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?"
_KEY = rf"(?:(?=[^/]{{1,253}}/){_DNS_LABEL}(?:\.{_DNS_LABEL})*/)?{_WORD}"
_MAX_ANNOTATION_KIB = 255  # Of Kubernetes' 256, one is left for skyiac's own.
_RULE = "at most 63 letters, digits, `-`, `_` and `.`, with a letter or digit at each end"
_KEY_RULE = f"a key is {_RULE}, after an optional `domain/` of at most 253"


def object_name(name: str) -> str:
    """Return `name` if a Service may have it.

    Otherwise return the nearest valid name, with a hash that keeps it unique.
    """
    plain = re.sub("[^a-z0-9]", "-", name.lower())
    plain = plain if plain[0].isalpha() else f"c-{plain}"
    if plain == name and len(name) <= _LONGEST_NAME:
        return name
    return f"{plain[: _LONGEST_NAME - 7].rstrip('-')}-{short_hash(name)}"


def short_hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:6]


def check_namespace(namespace: str, at: Span, diagnostics: Diagnostics) -> None:
    if not re.fullmatch(_DNS_LABEL, namespace):
        message = f"`{namespace}` cannot be the name of a namespace"
        diagnostics.error(at, "invalid-value", message, "use at most 63 lower-case letters, digits and `-`")


def check_labels(labels: Mapping[str, str], at: Span, diagnostics: Diagnostics) -> None:
    for key, value in labels.items():
        if not re.fullmatch(_KEY, key):
            diagnostics.error(at, "invalid-label", f"Kubernetes does not allow the label key `{key}`", _KEY_RULE)
        elif value and not re.fullmatch(_WORD, value):
            message = f"Kubernetes does not allow the value `{value}` of the label `{key}`"
            diagnostics.error(at, "invalid-label", message, f"a value is {_RULE}")


def _check_annotations(annotations: Mapping[str, str], at: Span, diagnostics: Diagnostics) -> None:
    for key in annotations:
        if not re.fullmatch(_KEY, key.lower()):
            diagnostics.error(at, "invalid-value", f"Kubernetes does not allow the annotation key `{key}`", _KEY_RULE)
    size = sum(len(f"{key}{value}".encode(errors="replace")) for key, value in annotations.items())
    if size > _MAX_ANNOTATION_KIB * 1024:
        message = f"these annotations take {size:,} bytes, and an object has room for {_MAX_ANNOTATION_KIB} KiB"
        diagnostics.error(at, "invalid-value", message, "keep long texts in a ConfigMap")


@dataclass(frozen=True)
class CommonMetadata:
    """The namespace, labels and annotations of every object of one stack."""

    namespace: str
    labels: Mapping[str, str]
    annotations: Mapping[str, str]

    @classmethod
    def of(
        cls, namespace: str, own: Mapping[str, str], config: ContextConfig, diagnostics: Diagnostics
    ) -> "CommonMetadata":
        custom = {field: _texts(config, field, diagnostics) for field in config.custom_metadata}
        labels, annotations = custom.get("labels", {}), custom.get("annotations", {})
        check_labels(labels, config.span("custom_metadata", "labels"), diagnostics)
        _check_annotations(annotations, config.span("custom_metadata", "annotations"), diagnostics)
        return cls(namespace, {**labels, **_OWN_LABELS, **own}, annotations)

    def metadata(self, labels: Mapping[str, str] = {}, annotations: Mapping[str, str] = {}) -> dict[str, Any]:
        merged = {**self.annotations, **annotations}
        return {"labels": {**labels, **self.labels}} | ({"annotations": merged} if merged else {})

    def object(self, kind: str, name: str, metadata: Mapping[str, Any] | None = None, **body: Any) -> Manifest:
        return {
            "apiVersion": _API_VERSIONS.get(kind, "v1"),
            "kind": kind,
            "metadata": {"name": name, "namespace": self.namespace, **(metadata or self.metadata())},
            **body,
        }


def _texts(config: ContextConfig, field: str, diagnostics: Diagnostics) -> dict[str, str]:
    span, entries = config.span("custom_metadata", field), config.custom_metadata[field] or {}
    if field not in ("labels", "annotations"):
        message = f"`custom_metadata` cannot set `{field}`"
        diagnostics.error(span, "unknown-key", message, "it takes `labels` and `annotations`")
    elif not isinstance(entries, dict) or not all(isinstance(value, str) for value in entries.values()):
        diagnostics.error(span, "invalid-value", f"`{field}` must be a map of texts", "put each value in quotes")
    else:
        return entries
    return {}
