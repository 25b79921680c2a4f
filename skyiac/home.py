"""The directory that holds all that skyiac keeps on this machine."""

import os
import tempfile
from pathlib import Path


def skyiac_home() -> Path:
    return Path(os.environ.get("SKYIAC_HOME") or "~/.skyiac").expanduser().absolute()


def private_directory(path: Path) -> Path:
    """Make `path`, and each missing parent, for its owner alone."""
    if not path.is_dir():
        private_directory(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
    return path


def write_private(path: Path, content: bytes, *, overwrite: bool = True) -> None:
    """Write a file with mode 0600, so that a reader or a crash sees all of it or none.

    Without `overwrite` the first writer wins, and later ones change nothing.
    """
    descriptor, scratch = tempfile.mkstemp(dir=private_directory(path.parent), prefix=".", suffix=".partial")
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        (os.replace if overwrite else os.link)(scratch, path)
    except FileExistsError:
        pass
    finally:
        Path(scratch).unlink(missing_ok=True)
