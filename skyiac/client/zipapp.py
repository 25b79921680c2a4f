"""The agent's code as one file, and the way to run it on a node."""

import functools
from pathlib import Path

import skyiac.runtime
from skyiac.remote.node import Node

_ENTRY_POINT = b"from skyiac.runtime.__main__ import main\n\nmain()\n"


def command(node: Node, name: str, *arguments: str) -> list[str]:
    """The argv that runs a command of `skyiac.runtime.__main__` from the zipapp that is installed on `node`."""
    return [node.python, "-I", "-S", f"{node.agent_dir}/agent.pyz", name, *arguments]


@functools.cache
def digest() -> str:
    """Names the agent's code. It covers the sources rather than the archive, whose bytes depend on zlib's version."""
    import hashlib

    return hashlib.sha256(repr(_sources()).encode()).hexdigest()[:32]


@functools.cache
def build() -> bytes:
    import io
    import zipfile

    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in _sources():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def _sources() -> list[tuple[str, bytes]]:
    package = Path(skyiac.runtime.__file__).parent
    modules = {f"skyiac/runtime/{path.relative_to(package)}": path.read_bytes() for path in package.rglob("*.py")}
    return sorted({"__main__.py": _ENTRY_POINT, "skyiac/__init__.py": b"", **modules}.items())
