"""Lists and exports the stacks of any project in a backend. Nothing here changes one."""

import json
from collections.abc import Sequence
from typing import Any

from skyiac.engine.deployment import Deployment
from skyiac.engine.failures import explain_failure
from skyiac.engine.process import run_engine
from skyiac.engine.secrets import revealed
from skyiac.engine.workspace import Workspace


def list_all(workspace: Workspace, *, min_resources: int) -> dict[str, str]:
    """Returns a text that differs after a stack has changed, by `ORGANIZATION/PROJECT/STACK`, for other projects."""
    listed = _query(workspace, ["stack", "ls", "--all", "--json"], "the backend")
    large_enough = (entry for entry in listed if entry.get("resourceCount", 0) >= min_resources)
    return {entry["name"]: json.dumps(entry) for entry in large_enough if entry["name"].count("/") == 2}


def export(workspace: Workspace, stack: str, *, show_secrets: bool = False) -> Deployment:
    """Returns the state, whichever features it uses. The workspace must be of the stack's project."""
    arguments = ["stack", "export", "--stack", stack, *["--show-secrets"] * show_secrets]
    found = _query(workspace, arguments, stack)["deployment"]
    return Deployment.from_json({"deployment": revealed(found) if show_secrets else found}, stack)


def _query(workspace: Workspace, arguments: Sequence[str], subject: str) -> Any:
    with workspace.project_directory() as directory:
        result = run_engine(workspace.command(arguments), directory, workspace.environment(), workspace.interrupt)
    if result.code != 0:
        raise explain_failure(subject, result.stderr, (), ())
    return json.loads(result.stdout)
