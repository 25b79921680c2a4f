"""Finds what is valid but cannot be deployed. That is a note for `validate`, and an error for a deployment."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from skyiac.compiler.diagnostics import Diagnostic, Diagnostics, listed
from skyiac.compiler.front.document import CheckedFile
from skyiac.targets import spec_for

_BLOCKING = {
    "empty-source", "secret-conflict", "secret-in-plan", "unset-env", "unsupported-cloud", "unsupported-mount",
}  # fmt: skip


def note_clouds(file: CheckedFile, targets: Collection[str], diagnostics: Diagnostics) -> None:
    flags = listed([f"--infra {spec_for(name).short_name}" for name in sorted(targets)])
    if file.volume and file.volume.infra.cloud not in targets:
        message = f"skyiac cannot make volumes on `{file.volume.infra.cloud}`"
        hint = f"choose a `type` that lives on {listed(sorted(targets))}"
        diagnostics.note(file.volume.span("type"), "unsupported-cloud", message, hint)
    for task in file.tasks:
        refused = [candidate for candidate in task.candidates if candidate.cloud and candidate.cloud not in targets]
        for candidate in refused:
            message = f"skyiac cannot deploy to `{candidate.cloud}`"
            if len(refused) == len(task.candidates):
                diagnostics.note(candidate.span("cloud"), "unsupported-cloud", message, f"pass {flags}")
            else:
                diagnostics.note(candidate.span("cloud"), "skipped-candidate", f"{message}, so this is passed over")


def for_deploying(diagnostics: Iterable[Diagnostic]) -> Diagnostics:
    return Diagnostics(replace(found, severity="error") if found.code in _BLOCKING else found for found in diagnostics)
