"""How long a replica is waited for, by the controller and by a Pulumi program alike. Times are in seconds."""

MAX_EXITS = 3
"""How often a server may exit before it has been ready."""
SETUP_TIMEOUT = 2 * 3600
DRAIN_TIMEOUT = 300
