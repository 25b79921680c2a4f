"""The machines of an SSH pool. A node is a guest on one host, and claims its share of it."""

from skyiac.targets.ssh.compile.target import TARGET

__all__ = ["TARGET"]
