"""The user's login environment on a pool's host. CUDA, a proxy and conda are often set up only in the profile."""

from __future__ import annotations

import os
import re
import shutil
from typing import Mapping

from skyiac.runtime.programs import run

_CONDA_HOMES = ("~/miniforge3", "~/miniconda3", "~/anaconda3", "/opt/conda")


def environment() -> dict[str, str]:
    listing = run(["bash", "-lc", "printf '\\0'; exec env -0"], timeout=30).stdout.split("\0")[1:]
    return {**os.environ, **dict(pair.split("=", 1) for pair in listing if "=" in pair)}


def filter_inherited(env: Mapping[str, str], inherited: str) -> dict[str, str]:
    """The variables whose names match `inherited`."""
    return {name: value for name, value in env.items() if re.fullmatch(inherited, name)}


def conda_hook(env: Mapping[str, str]) -> str | None:
    on_path = shutil.which("conda", path=env.get("PATH"))
    homes = [os.path.dirname(os.path.dirname(os.path.realpath(on_path)))] if on_path else []
    hooks = (f"{os.path.expanduser(home)}/etc/profile.d/conda.sh" for home in (*homes, *_CONDA_HOMES))
    return next(filter(os.path.exists, hooks), None)
