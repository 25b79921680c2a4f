"""Who changed which stack, when, and with what result."""
