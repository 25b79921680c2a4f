"""The code of an earlier release, from the repository's history."""

import subprocess
from pathlib import Path

FIRST_RELEASE = "aa4e9a7"


def unpack_release(directory, commit=FIRST_RELEASE):
    """Gives what to put on PYTHONPATH."""
    archive = subprocess.check_output(["git", "archive", commit, "skyiac"], cwd=Path(__file__).parents[2])
    directory.mkdir(parents=True)
    subprocess.run(["tar", "-x"], input=archive, cwd=directory, check=True)
    return str(directory)
