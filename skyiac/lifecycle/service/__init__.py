"""A service: a parent that owns a cluster for each replica, and tells its front where to send requests."""
