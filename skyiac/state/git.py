"""What git knows of the checkout that a file lies in."""

import hashlib
import os
import re
import subprocess
from pathlib import Path


def checkout_of(folder: Path) -> Path | None:
    return next((each for each in (folder, *folder.parents) if os.path.exists(each / ".git")), None)


def query_git(checkout: Path, *arguments: str) -> str:
    """Returns the output of a git command. It is empty if there is no answer, or no git."""
    try:
        return os.fsdecode(subprocess.run(["git", "-C", checkout, *arguments], capture_output=True).stdout).strip()
    except OSError:
        return ""


def normalise_url(url: str) -> str:
    """Returns a repository's address, spelt the same for SSH and HTTPS, and without a login."""
    place = re.sub(r"^(\w+://)?([^@/]*@)?", "", url).replace(":", "/")
    return place.rstrip("/").removesuffix(".git").rstrip("/")


def digest(text: str) -> str:
    """Returns a hash to store in place of a path, address or user name, which no resource's input may hold."""
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]
