"""`validate` and `volumes validate`."""

from collections import Counter
from collections.abc import Iterable
from enum import Enum
from typing import TYPE_CHECKING, Annotated

import typer

from skyiac.cli.output import ExitCode, print_json
from skyiac.cli.overrides import with_overrides
from skyiac.compiler.overrides import Overrides
from skyiac.text import plural, printable

if TYPE_CHECKING:
    from skyiac.loader.validation import Verdict


class ValidateFormat(str, Enum):
    TEXT = "text"
    JSON = "json"
    GITHUB = "github"


StrictOption = Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")]
FormatOption = Annotated[ValidateFormat, typer.Option("--format", help="How to print the result.")]


@with_overrides
def validate(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Task and volume files, or directories.")],
    overrides: Overrides,
    strict: StrictOption = False,
    output: FormatOption = ValidateFormat.TEXT,
) -> int:
    """Check files, with no credentials, engine or network."""
    from skyiac.loader import validation

    return _conclude(validation.validate(paths, overrides), strict, output)


def validate_volume(
    paths: Annotated[list[str], typer.Argument(metavar="FILE...", help="Volume files.")],
    strict: StrictOption = False,
    output: FormatOption = ValidateFormat.TEXT,
    environment: str | None = None,
) -> int:
    """Check a volume file, with no credentials, engine or network."""
    from skyiac.loader import validation

    return _conclude(validation.validate(paths, Overrides(environment=environment), only_volumes=True), strict, output)


def _conclude(verdicts: Iterable["Verdict"], strict: bool, output: ValidateFormat) -> int:
    from skyiac.cli.diagnostics import annotation, report

    files, failed = [], False
    for verdict in verdicts:
        is_ok = verdict.is_ok(strict=strict)
        failed = failed or not is_ok
        if output is ValidateFormat.JSON:
            diagnostics = [diagnostic.to_json() for diagnostic in verdict.diagnostics]
            files.append(
                {
                    "path": verdict.path,
                    "ok": is_ok,
                    "kind": verdict.kind,
                    "diagnostics": diagnostics,
                    "tasks": verdict.tasks,
                }
            )
        elif output is ValidateFormat.GITHUB:
            for diagnostic in verdict.diagnostics:
                print(annotation(diagnostic))
        else:
            report(verdict.diagnostics)
            print(f"{printable(verdict.path)}: {'ok' if is_ok else 'failed'}{_tally(verdict)}", flush=True)
    if output is ValidateFormat.JSON:
        print_json({"files": files})
    return ExitCode.FAILED if failed else ExitCode.OK


def _tally(verdict: "Verdict") -> str:
    counts = Counter(diagnostic.severity for diagnostic in verdict.diagnostics)
    parts = [plural(count, severity) for severity, count in sorted(counts.items())]
    return f" ({', '.join(parts)})" if parts else ""
