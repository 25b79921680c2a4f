"""Gets the programs of `skyiac.runtime.binaries` onto this machine, and onto nodes that may reach no internet."""

import os
import shutil
import subprocess
from pathlib import Path

from skyiac.client.copies import upload
from skyiac.client.install import call
from skyiac.client.refusals import refusals_as_errors
from skyiac.home import private_directory, skyiac_home
from skyiac.remote.node import Node
from skyiac.runtime import binaries
from skyiac.runtime.binaries import Binary
from skyiac.runtime.programs import locked


def find(binary: Binary) -> str:
    """The path of the program on this machine, from skyiac's cache or PATH.

    If there is none, it is installed from conda-forge where there is micromamba, or else from its makers.
    """
    prefix = skyiac_home() / "tools" / binary.name
    directory = str(prefix / "bin")
    if program := binaries.find(binary, directory, os.environ.get("PATH")):
        return program
    with locked(str(private_directory(prefix.parent))), refusals_as_errors():  # Replicas are launched side by side.
        if shutil.which("micromamba") and not binaries.find(binary, directory, ""):
            create = ["micromamba", "create", "--yes", "--quiet", "--override-channels", "--channel=conda-forge"]
            subprocess.run([*create, f"--prefix={prefix}", binary.name], capture_output=True, check=False)
        return binaries.find(binary, directory, "") or binaries.install(binary, str(private_directory(prefix / "bin")))


def offer(binary: Binary, node: Node) -> str | None:
    """The path of a copy that the node can run.

    None if ours has just been uploaded to its agent's directory, or if it must download one for its platform.
    """
    found = call(node, "binaries:locate", agent_dir=node.agent_dir, name=binary.name)
    if found["program"] or found["platform"] != binaries.platform_name():
        program: str | None = found["program"]
        return program
    ours = find(binary)
    if node.connect().local_path(ours) == Path(ours):
        return ours
    upload(node, os.path.realpath(ours), f"{node.agent_dir}/{binary.name}")
    return None


def provide(binary: Binary, node: Node) -> None:
    """Put the program in the directory of the node's agent."""
    call(node, "binaries:put_in_place", agent_dir=node.agent_dir, name=binary.name, program=offer(binary, node))
