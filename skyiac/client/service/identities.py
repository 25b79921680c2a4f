"""The keys with which a service's front and its gateways authenticate each other."""

from cryptography import x509
from cryptography.x509.oid import ExtendedKeyUsageOID

from skyiac.client.authority import self_signed
from skyiac.runtime.service.caddy_config import GATEWAY_NAME


def make() -> tuple[str, str]:
    """Return the front's identity and the gateways'. Each is a key, its certificate and the other's, as PEM.

    There is no authority. A gateway trusts the front's certificate alone, so one replica cannot open another.
    """
    front_key, front = self_signed("skyiac-front", x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH]))
    gateway_key, gateway = self_signed(
        GATEWAY_NAME,
        x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]),
        x509.SubjectAlternativeName([x509.DNSName(GATEWAY_NAME)]),
    )
    return front_key + front + gateway, gateway_key + gateway + front
