"""Services: their versions and secrets, what is known of their replicas, and the making of those."""
