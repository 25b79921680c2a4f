"""Helpers that connect `Cluster` and `Volume` to the Pulumi program around them."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pulumi

from skyiac.compiler.diagnostics import Diagnostic
from skyiac.compiler.plan import Placement
from skyiac.errors import SkyiacError
from skyiac.labels import program_label

LOCK_FILE = "skyiac.lock"
_LOCK_FORMAT = 1


def label_for(name: str) -> str:
    return program_label(pulumi.get_organization(), pulumi.get_project(), pulumi.get_stack(), name)


@contextmanager
def without_traceback() -> Iterator[None]:
    """Turn a `SkyiacError` into a `RunError`, which Pulumi shows without a traceback."""
    try:
        yield
    except SkyiacError as error:
        raise pulumi.RunError(str(error)) from None


def log(diagnostics: Iterable[Diagnostic]) -> None:
    for found in diagnostics:
        (pulumi.log.warn if found.severity == "warning" else pulumi.log.info)(f"{found.span}: {found.message}")


class PlacementLock:
    """A file for git that records each cluster's placement. A program cannot read its own state to keep a placement."""

    def __init__(self, directory: Path) -> None:
        self.path = directory / LOCK_FILE

    def get(self, name: str) -> Placement | None:
        stored = self._read().get(pulumi.get_stack(), {}).get(name)
        return Placement.model_validate(stored) if stored else None

    def keep(self, name: str, placement: Placement) -> None:
        stacks = self._read()
        if stacks.setdefault(pulumi.get_stack(), {}).get(name) != placement.to_json():
            stacks[pulumi.get_stack()][name] = placement.to_json()
            scratch = self.path.with_name(f".{LOCK_FILE}.{pulumi.get_stack()}")
            scratch.write_text(json.dumps({"format": _LOCK_FORMAT, "stacks": stacks}, indent=2, sort_keys=True) + "\n")
            scratch.replace(self.path)

    def _read(self) -> dict[str, dict[str, object]]:
        try:
            stored = json.loads(self.path.read_bytes())
            if stored["format"] > _LOCK_FORMAT:
                raise SkyiacError("newer-format", f"{LOCK_FILE} was written by a newer skyiac", "upgrade skyiac")
            return dict(stored["stacks"])
        except FileNotFoundError:
            return {}
        except (ValueError, KeyError, TypeError):
            hint = "restore it from git, or delete it to place the clusters anew"
            raise SkyiacError("damaged-lock-file", f"{self.path} is damaged", hint) from None
