"""Compiles a file with `service` to the plan of its front, which holds the templates of its replicas."""
