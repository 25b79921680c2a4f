"""Gives pip to a node on a machine that skyiac did not make."""

from importlib.metadata import distribution

from skyiac.client import install
from skyiac.client.copies import upload
from skyiac.remote.node import Node


def send_pip(node: Node, packages: str, python_version: list[int]) -> bool:
    """Upload skyiac's own pip, if it runs there, and return whether it did.

    `ensurepip` takes five seconds, and Debian's Python comes without it.
    """
    pip = distribution("pip")
    if python_version < [int(part) for part in pip.metadata["Requires-Python"].removeprefix(">=").split(".")[:2]]:
        return False
    install.ship(node)
    for name in ("pip", f"pip-{pip.version}.dist-info"):
        upload(node, str(pip.locate_file(name)), packages)
    return True
