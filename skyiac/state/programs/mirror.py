"""Keeps a copy of skyiac's parts of other projects' stacks on this machine, still encrypted, for the quick commands.

Only a stack that has changed is read again, so those with nothing of skyiac's cost one read each.
"""

import json
import time
from contextlib import suppress
from pathlib import Path

from skyiac.engine.deployment import Deployment, Json
from skyiac.errors import SkyiacError
from skyiac.home import write_private
from skyiac.state.programs.components import Component, components_of, skyiac_parts
from skyiac.state.programs.sources import source_of
from skyiac.state.state import ProgramStack
from skyiac.state.store import LISTING_TTL_SECONDS, Store

_FORMAT = 1


def last_seen(store: Store) -> list[Component]:
    """Asks no remote backend. A directory is read as it is now."""
    return read(store)[0] if store.backend.directory else _components(_load(store))


def is_recent(store: Store) -> bool:
    with suppress(FileNotFoundError):
        return 0 <= time.time() - _file(store).stat().st_mtime < LISTING_TTL_SECONDS
    return False


def read(store: Store) -> tuple[list[Component], list[SkyiacError]]:
    """Returns the components, and why any stack could not be read. Such a stack stays as it was last seen."""
    source, before = source_of(store), _load(store)
    failures: list[SkyiacError] = []
    try:
        versions = source.versions()
    except SkyiacError as error:
        store.context.interrupt.check()
        return _components(before), [error]
    after = {stack.reference: before[stack.reference] for stack in versions if stack.reference in before}

    def copy(stack: ProgramStack) -> None:
        try:
            parts = skyiac_parts(source.deployment(stack))
            after[stack.reference] = {"version": versions[stack], "parts": parts.to_json()}
        except SkyiacError as error:
            failures.append(error)

    changed = [stack for stack in versions if after.get(stack.reference, {}).get("version") != versions[stack]]
    store.context.in_parallel(copy, changed)
    store.context.interrupt.check()
    if after != before or not store.backend.directory:
        with suppress(OSError):
            write_private(_file(store), json.dumps({"format": _FORMAT, "stacks": after}).encode())
    return _components(after), failures


def _components(stacks: dict[str, Json]) -> list[Component]:
    parts = {name: Deployment.from_json(stacks[name]["parts"], name) for name in sorted(stacks)}
    return [each for name in parts for each in components_of(ProgramStack(*name.split("/")), parts[name])]


def _load(store: Store) -> dict[str, Json]:
    with suppress(OSError, ValueError, LookupError, TypeError):
        stored = json.loads(_file(store).read_bytes())
        if stored["format"] == _FORMAT:
            return dict(stored["stacks"])
    return {}


def _file(store: Store) -> Path:
    return store.backend.cache / "programs.json"
