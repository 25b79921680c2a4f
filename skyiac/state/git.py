"""What git knows of the checkout that a file lies in."""

import hashlib
import os
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

_CI_COMMIT_VARIABLES = ("GITHUB_SHA", "CI_COMMIT_SHA")


def checkout_of(folder: Path) -> Path | None:
    return next((each for each in (folder, *folder.parents) if os.path.exists(each / ".git")), None)


def query_git(checkout: Path, *arguments: str) -> str:
    """Returns the output of a git command. It is empty if there is no answer, or no git."""
    try:
        return os.fsdecode(subprocess.run(["git", "-C", checkout, *arguments], capture_output=True).stdout).strip()
    except OSError:
        return ""


def commit_of(folder: Path) -> str | None:
    """Returns the commit that is checked out. A CI's job may have no git, or a checkout that git calls unsafe."""
    checkout = checkout_of(folder.resolve())
    commit = query_git(checkout, "rev-parse", "--verify", "--quiet", "HEAD") if checkout else ""
    return commit or next(filter(None, map(os.environ.get, _CI_COMMIT_VARIABLES)), None)


def is_dirty(files: Sequence[Path]) -> bool | None:
    """Whether a tracked file of their checkout is edited, or one of `files` is untracked. None if git cannot tell."""
    if (checkout := checkout_of(files[0].parent.resolve())) is None:
        return None
    # The branch's line tells a clean checkout from no answer.
    status = query_git(checkout, "--no-optional-locks", "status", "--porcelain", "--branch", "--untracked-files=no")
    if len(status.splitlines()) != 1:
        return True if status else None
    paths = {str(file.parent.resolve() / file.name) for file in files}
    return bool(query_git(checkout, "--literal-pathspecs", "ls-files", "--others", "--", *paths))


def normalise_url(url: str) -> str:
    """Returns a repository's address, spelt the same for SSH and HTTPS, and without a login."""
    place = re.sub(r"^(\w+://)?([^@/]*@)?", "", url).replace(":", "/")
    return place.rstrip("/").removesuffix(".git").rstrip("/")


def digest(text: str) -> str:
    """Returns a hash to store in place of a path, address or user name, which no resource's input may hold."""
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]
