"""A job's terminal, for `exec -it`."""
