"""Lists and exports the stacks of any project in a backend. Nothing here changes one."""

import json
from collections.abc import Sequence
from typing import Any

from skyiac.engine.failures import explain_failure
from skyiac.engine.process import run_engine
from skyiac.engine.workspace import Workspace


def list_all(workspace: Workspace) -> dict[str, dict[str, Any]]:
    """Returns the entry of each stack outside the workspace's project, by `ORGANIZATION/PROJECT/STACK`."""
    listed = _query(workspace, ["stack", "ls", "--all", "--json"], "the backend")
    return {entry["name"]: entry for entry in listed if entry["name"].count("/") == 2}


def export(workspace: Workspace, stack: str, *, show_secrets: bool = False) -> dict[str, Any]:
    """Returns the deployment's JSON. The workspace must be of the stack's project."""
    arguments = ["stack", "export", "--stack", stack, *["--show-secrets"] * show_secrets]
    return _query(workspace, arguments, stack)["deployment"] or {}


def _query(workspace: Workspace, arguments: Sequence[str], subject: str) -> Any:
    with workspace.project_directory() as directory:
        result = run_engine(workspace.command(arguments), directory, workspace.environment(), workspace.interrupt)
    if result.code != 0:
        raise explain_failure(subject, result.stderr, (), ())
    return json.loads(result.stdout)
