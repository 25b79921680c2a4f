"""Finds files in the own directories of running jobs, whose outputs reach the workdir only when they end."""

from __future__ import annotations

import os

_PREFIX = ".sky_workdir-"


def in_own_directories(path: str) -> dict[int, str]:
    """What a path in the workdir is in each running job's own directory, by the job's id."""
    home, workdir, _ = f"{path}/".partition("/sky_workdir/")
    below = path[len(home + workdir) - 1 :]
    found = {}
    for parent in (home, f"{home}/sky_workdir") if workdir else ():
        for name in os.listdir(parent) if os.path.isdir(parent) else ():
            job_id = name[len(_PREFIX) :].partition("-")[0]
            if name.startswith(_PREFIX) and job_id.isdigit() and not os.path.islink(f"{parent}/{name}"):
                found[int(job_id)] = f"{parent}/{name}{below}"
    return found


def newest(path: str) -> str:
    """`path`, or if that is missing, the newest such file of a running job."""
    if os.path.lexists(path):
        return path
    return max(filter(os.path.exists, in_own_directories(path).values()), key=os.path.getmtime, default=path)


def expand_everywhere(pattern: str) -> dict[str, str]:
    """The matches in the workdir, and of those that only running jobs have, the newest."""
    from skyiac.runtime.files.patterns import expand

    own = [match for each in in_own_directories(pattern).values() for match in expand(each).items()]
    own = sorted((match for match in own if os.path.exists(match[1])), key=lambda match: os.path.getmtime(match[1]))
    return {**dict(own), **expand(pattern)}
