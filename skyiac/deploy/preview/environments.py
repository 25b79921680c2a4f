"""The environments in which a directory's files are deployed."""

from typing import NamedTuple

from skyiac.compiler.environments import DEFAULT
from skyiac.compiler.model.config import Config
from skyiac.deploy.preview.orphans import came_from
from skyiac.loader.project import project_of
from skyiac.state.backend import Backend, Kind
from skyiac.state.context import OperationContext
from skyiac.state.ownership import principal_for
from skyiac.state.store import Store


class Environments(NamedTuple):
    names: list[str]
    """The config's, or else the default one."""
    abandoned: dict[str, list[str]]
    """The stacks of each environment that the config does not have."""


def environments_of(path: str, config: Config, context: OperationContext) -> Environments:
    project, folder = project_of(config, context.directory), context.directory / path
    store = Store(Backend.of(project), context)
    principal = principal_for(project, store.backend, folder, is_directory=True)
    in_use: dict[str, list[str]] = {}
    for state in (state for kind in Kind for state in store.read_all(kind)):
        if came_from(state, principal, principal.folder_of(folder)):
            in_use.setdefault(state.environment, []).append(state.id.name)
    names = list(config.environments) or [DEFAULT]
    return Environments(names, {name: stacks for name, stacks in in_use.items() if name not in names})


def how_to_end(environment: str) -> str:
    return f"add it under `environments`, or run `down` and `volumes delete` with `--environment {environment}`"
