"""`jobs`."""


def jobs() -> None:
    """List the jobs of every cluster, ended clusters too."""
    raise NotImplementedError
