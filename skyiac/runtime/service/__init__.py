"""A service's front and its replicas' gateways. Caddy carries the traffic, and this tells it where to."""
