"""`top`."""


def top() -> None:
    """Show what each node, GPU and running job uses now."""
    raise NotImplementedError
