"""A cluster's own certificate authority, with which its head and workers authenticate each other."""

import hashlib
import random
import secrets
from collections.abc import Iterable
from datetime import datetime, timezone
from typing import TypedDict

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from skyiac.remote.node import Node
from skyiac.runtime.ray_files import TOKEN_PREFIX

_PORTS = range(20_000, 30_000)  # Below the ports that Linux uses for outgoing connections, and Kubernetes' node ports.
# No expiry: a cluster must not break on some date, or on a node whose clock is wrong.
_VALIDITY = datetime(2000, 1, 1, tzinfo=timezone.utc), datetime(9999, 12, 31, 23, 59, 59, tzinfo=timezone.utc)
_NAME = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "skyiac cluster")])


class _Renewal(TypedDict, total=False):
    """What an authority has only once it replaces another, or is being replaced."""

    origin: str
    """The first certificate, after which the workers stay named: one with another name would end its jobs."""
    ray_token: str
    """That of the first, since a Ray that runs would refuse another."""
    successor: tuple[str, str]
    """The key and certificate of the next, which the nodes trust already."""
    predecessor: str
    """The certificate of the last, which they still trust."""


class Authority(_Renewal):
    """The authority's key, and the certificates that it has issued. Only the head stores it."""

    format: int
    key: str
    certificate: str
    ports: list[int]
    identities: dict[str, str]
    """Each member's key and certificate, by its name."""


def create() -> Authority:
    key = ec.generate_private_key(ec.SECP256R1())
    certificate = _sign(_NAME, key, key, is_authority=True)
    return Authority(
        format=1, key=_pem(key), certificate=certificate, ports=random.SystemRandom().sample(_PORTS, 6), identities={}
    )


def with_successor(authority: Authority) -> Authority:
    """The first of three steps that replace an authority. Nodes that are one step apart trust each other."""
    key = ec.generate_private_key(ec.SECP256R1())
    # OpenSSL tries only one of two authorities that have the same name.
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, f"skyiac cluster {secrets.token_hex(8)}")])
    return {**authority, "successor": (_pem(key), _sign(name, key, key, is_authority=True, issuer=name))}


def next_step(authority: Authority) -> Authority | None:
    """The next step of a replacement, or None if none is under way. Every node must have taken the last."""
    after = authority.copy()
    if successor := after.pop("successor", None):
        after["origin"], after["ray_token"] = _origin(authority), ray_token(authority)
        after["predecessor"] = authority["certificate"]
        return {**after, "key": successor[0], "certificate": successor[1], "identities": {}}
    return after if after.pop("predecessor", None) else None


def trusted(authority: Authority) -> str:
    successor = authority["successor"][1] if "successor" in authority else ""
    return authority["certificate"] + successor + authority.get("predecessor", "")


def ray_token(authority: Authority) -> str:
    return authority.get("ray_token") or TOKEN_PREFIX + hashlib.sha256(f"ray {authority['key']}".encode()).hexdigest()


def _origin(authority: Authority) -> str:
    return authority.get("origin", authority["certificate"])


def worker_name(authority: Authority, node: Node) -> str:
    """The name in a worker's certificate. It holds no rank, so a worker keeps its jobs when another is removed."""
    return "worker-" + hashlib.sha256(ascii((_origin(authority), node.ip, node.agent_dir)).encode()).hexdigest()[:16]


def with_members(authority: Authority, names: Iterable[str]) -> Authority:
    issued = authority["identities"]
    return {**authority, "identities": {name: issued.get(name) or _issue(authority, name) for name in names}}


def self_signed(name: str, *extensions: x509.ExtensionType) -> tuple[str, str]:
    """A new key and its own certificate, as PEM."""
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    return _pem(key), _sign(subject, key, key, is_authority=False, issuer=subject, extensions=extensions)


def _issue(authority: Authority, name: str) -> str:
    signer = serialization.load_pem_private_key(authority["key"].encode(), None)
    assert isinstance(signer, ec.EllipticCurvePrivateKey)
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    issuer = x509.load_pem_x509_certificate(authority["certificate"].encode()).subject
    return _pem(key) + _sign(subject, key, signer, is_authority=False, issuer=issuer)


def _sign(
    subject: x509.Name,
    key: ec.EllipticCurvePrivateKey,
    signer: ec.EllipticCurvePrivateKey,
    *,
    is_authority: bool,
    issuer: x509.Name = _NAME,
    extensions: Iterable[x509.ExtensionType] = (),
) -> str:
    builder = x509.CertificateBuilder(issuer, subject, key.public_key(), x509.random_serial_number())
    builder = builder.not_valid_before(_VALIDITY[0]).not_valid_after(_VALIDITY[1])
    builder = builder.add_extension(x509.BasicConstraints(is_authority, 0 if is_authority else None), critical=True)
    for extension in extensions:
        builder = builder.add_extension(extension, critical=False)
    return builder.sign(signer, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()


def _pem(key: ec.EllipticCurvePrivateKey) -> str:
    encoding, layout = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    return key.private_bytes(encoding, layout, serialization.NoEncryption()).decode()
