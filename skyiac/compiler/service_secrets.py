"""The names of the secrets that skyiac keeps for a service."""

TOKEN = "SKYIAC_SERVICE_TOKEN"
TLS = "SKYIAC_SERVICE_TLS"
"""The key and certificate chain of `service.tls`, as PEM."""
FRONT_IDENTITY = "SKYIAC_FRONT_IDENTITY"
"""The front's key and certificate, and what it trusts. No replica gets it."""
GATEWAY_IDENTITY = "SKYIAC_GATEWAY_IDENTITY"
"""The same for the replicas' gateways."""
NEXT_IDENTITIES = "SKYIAC_NEXT_IDENTITIES"
"""The pairs of those two that rotations have made, and the nodes are yet to get, as JSON."""
ALL = (TOKEN, TLS, FRONT_IDENTITY, GATEWAY_IDENTITY, NEXT_IDENTITIES)
