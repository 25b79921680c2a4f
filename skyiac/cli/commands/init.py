"""`init`."""

import json
import os
import re
import shlex
from pathlib import Path
from typing import Annotated

import typer

from skyiac.cli.output import say
from skyiac.errors import SkyiacError
from skyiac.text import printable

_STARTERS = Path(__file__).parent.parent / "starters"
_SCHEMAS = ".skyiac-schemas"


def init(
    path: Annotated[str, typer.Argument(metavar="[PATH]", help="A directory, or the name of the task file.")] = ".",
    reviewed: Annotated[
        bool, typer.Option("--reviewed", help="Write a team's layout: infra/, its config, and a GitHub workflow.")
    ] = False,
    gitlab: Annotated[bool, typer.Option("--gitlab", help="As --reviewed, with a GitLab pipeline.")] = False,
) -> None:
    """Write a commented task to start from. No file of yours is overwritten."""
    given, reviewed = Path(path), reviewed or gitlab
    names_file = given.suffix.lower() in (".yaml", ".yml")
    if reviewed and names_file:
        raise SkyiacError("usage", "--reviewed writes several files", "name a directory: the repository's root")
    if reviewed:
        _write_layout(given, is_gitlab=gitlab)
    else:
        _write_task(given if names_file else given / "task.yaml")


def _write_task(file: Path) -> None:
    if os.path.lexists(file):
        raise SkyiacError("file-exists", f"{file} exists already", "name another file, as in `skyiac init train.yaml`")
    _write(file, _with_schema("task", file, file.parent))
    say(printable(f"Next: `skyiac up {shlex.quote(str(file))}` runs it on this machine."))


def _write_layout(root: Path, *, is_gitlab: bool) -> None:
    project = re.sub(r"[^a-z0-9]+", "-", root.resolve().name.lower())[:60].strip("-") or "research"
    config, task = root / ".skyiac.yaml", root / "infra" / "hello.yaml"
    _write(config, _with_schema("config", config, root).replace("PROJECT", json.dumps(project)))
    _write(task, _with_schema("task", task, root))
    starter, place = (
        ("gitlab-ci.yml", ".gitlab-ci.yml") if is_gitlab else ("workflow.yml", ".github/workflows/skyiac.yml")
    )
    _write(root / place, (_STARTERS / starter).read_text("utf-8"))
    say("Next: set `state.backend` in .skyiac.yaml, and do what the top of the workflow says.")


def _with_schema(subject: str, file: Path, root: Path) -> str:
    """Writes the schema into the project, so that it works offline, and returns a starter file that refers to it."""
    from skyiac.compiler.schemas import file_schema

    schema = root / _SCHEMAS / f"{subject}.json"
    schema.parent.mkdir(parents=True, exist_ok=True)
    schema.write_text(json.dumps(file_schema("task" if subject == "task" else "config"), indent=2) + "\n")
    print(printable(f"wrote {schema}"))
    starter = (_STARTERS / f"{subject}.yaml").read_text("utf-8")
    return f"# yaml-language-server: $schema={os.path.relpath(schema, file.parent)}\n{starter}"


def _write(file: Path, text: str) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        with file.open("x", encoding="utf-8") as stream:
            stream.write(text)
    except FileExistsError:
        print(printable(f"kept  {file}, which exists already"))
    else:
        print(printable(f"wrote {file}"))
