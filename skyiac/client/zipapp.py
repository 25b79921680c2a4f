"""Builds the agent's code into one file, and runs it on a node."""

import functools
from pathlib import Path

import skyiac.runtime
from skyiac.remote.node import Node
from skyiac.remote.transport import Completed

_ENTRY_POINT = b"from skyiac.runtime.__main__ import main\n\nmain()\n"
# Imports the zipapp straight from the start of stdin.
_BOOTSTRAP = """\
import sys
if sys.version_info < (3, 8): sys.exit("skyiac needs Python 3.8 or later, and this is " + sys.version.split()[0])
import importlib.machinery, io, zipfile
archive = zipfile.ZipFile(io.BytesIO(sys.stdin.buffer.read(int(sys.argv.pop(1)))))
class Importer:
    def find_spec(self, name, *_):
        for path in (name.replace(".", "/") + end for end in (".py", "/__init__.py")):
            if path in archive.NameToInfo:
                return importlib.machinery.ModuleSpec(name, self, origin=path, is_package="__init__" in path)
    def create_module(self, spec): pass
    def exec_module(self, module):
        exec(compile(archive.read(module.__spec__.origin), module.__spec__.origin, "exec"), vars(module))
sys.meta_path.insert(0, Importer())
exec(archive.read("__main__.py"))
"""


def command(node: Node, name: str, *arguments: str) -> list[str]:
    """The argv that runs a command of `skyiac.runtime.__main__` from the zipapp that is installed on `node`."""
    return [node.python, "-I", "-S", f"{node.agent_dir}/agent.pyz", name, *arguments]


def run_uninstalled(
    node: Node, name: str, *arguments: str, stdin: bytes = b"", timeout: float | None = 180
) -> Completed:
    """Run a command of `skyiac.runtime.__main__` from memory, which needs no agent on the node and no free disk."""
    return node.connect().run(uninstalled_command(node, name, *arguments), build() + stdin, timeout=timeout)


def uninstalled_command(node: Node, name: str, *arguments: str) -> list[str]:
    """The argv of `run_uninstalled`. Its input must begin with `build()`."""
    return [node.python, "-I", "-S", "-c", _BOOTSTRAP, str(len(build())), name, *arguments]


@functools.cache
def digest() -> str:
    """The hash of the agent's code. It covers the sources, since the archive's bytes depend on zlib's version."""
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
