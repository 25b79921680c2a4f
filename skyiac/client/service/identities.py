"""The keys with which a service's front and its gateways authenticate each other."""

import secrets

from cryptography import x509
from cryptography.x509.oid import ExtendedKeyUsageOID

from skyiac.client.authority import self_signed
from skyiac.runtime.service.caddy_config import GATEWAY_NAME
from skyiac.runtime.service.files import Identity


def make() -> tuple[str, str]:
    """Return the front's identity and the gateways'. Each is a key, its certificate and the other's, as PEM.

    There is no authority. A gateway trusts the front's certificate alone, so one replica cannot open another.
    """
    serial = secrets.token_hex(8)  # OpenSSL tries only one of two trusted certificates that have the same name.
    front_key, front = self_signed(f"skyiac-front {serial}", x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH]))
    gateway_key, gateway = self_signed(
        f"{GATEWAY_NAME} {serial}",
        x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]),
        x509.SubjectAlternativeName([x509.DNSName(GATEWAY_NAME)]),
    )
    return front_key + front + gateway, gateway_key + gateway + front


def step_towards(current: str, wanted: str) -> str:
    """Return the next of three identities on the way to `wanted`. Ends that are one step apart trust each other.

    The first also trusts the other end's new certificate, the second has the new key, and the third is `wanted`.
    """
    now, goal = Identity.parse(current), Identity.parse(wanted)
    if now.own == goal.own:
        return wanted
    if goal.peer not in now.peer:
        return current + goal.peer
    # In another order, or Caddy would see no change in the front's config, which names its key only by a path.
    return wanted + now.peer.replace(goal.peer, "")
