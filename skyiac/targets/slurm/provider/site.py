"""What the resources on a Slurm cluster share."""

from collections.abc import Mapping, Set
from typing import Any

from skyiac.targets.slurm.api.login import ask, login_node
from skyiac.targets.slurm.compile.layout import Site


def ask_site(place: Site, function: str, /, **arguments: object) -> Any:
    return ask(login_node(place.name, place.python), function, **arguments)


def moved(old: Mapping[str, Any], new: Mapping[str, Any]) -> Set[str]:
    """Return `site` if the files would be other ones. Its name may change, as it does on the login node itself."""
    return {"site"} if any(old["site"][key] != new["site"][key] for key in ("slurm_name", "user", "root")) else set()
