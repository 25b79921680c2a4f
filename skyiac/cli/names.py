"""The arguments that name clusters and volumes, and their completion in a shell."""

from typing import Annotated

import typer

from skyiac.errors import SkyiacError


def cluster_names(incomplete: str) -> list[str]:
    return _names("cluster", incomplete)


def volume_names(incomplete: str) -> list[str]:
    return _names("volume", incomplete)


def stack_names(incomplete: str) -> list[str]:
    return sorted({*cluster_names(incomplete), *volume_names(incomplete)})


def _names(kind: str, incomplete: str) -> list[str]:
    """Returns completions from local files only: a key press must not start an engine or print an error."""
    from skyiac.deploy.clusters.connection import open_view
    from skyiac.state.backend import Kind, StackId

    try:
        store = open_view()
        names = {name for name in store.names_last_seen(Kind(kind)) if name.startswith(incomplete)}
        # A job group has no stack of its own.
        parents = {store.last_seen(StackId(Kind(kind), name)).parent for name in names if "." in name}
        return sorted(names | {name for name in parents if name and name.startswith(incomplete)})
    except (SkyiacError, OSError):
        return []


ClusterName = Annotated[
    str, typer.Argument(metavar="NAME", help="The cluster.", show_default=False, autocompletion=cluster_names)
]
ClusterGlobs = Annotated[
    list[str] | None,
    typer.Argument(metavar="[GLOB]...", help="Names or globs.", show_default=False, autocompletion=cluster_names),
]
VolumeGlobs = Annotated[
    list[str] | None,
    typer.Argument(metavar="[GLOB]...", help="Names or globs.", show_default=False, autocompletion=volume_names),
]
StackGlobs = Annotated[
    list[str] | None,
    typer.Argument(metavar="[GLOB]...", help="Names or globs.", show_default=False, autocompletion=stack_names),
]
