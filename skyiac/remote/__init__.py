"""Ways out of this process: transports to nodes, and clients for the services that own them."""
