"""The directory in which a run leaves its plans, for the workflow to upload."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def collected_in(directory: Path) -> Iterator[Path]:
    """Yields a place to save plans. They are moved at the end, since `directory` may lie in a task's workdir."""
    with TemporaryDirectory() as scratch:
        yield Path(scratch)
        for plan in Path(scratch).iterdir():
            directory.mkdir(parents=True, exist_ok=True)
            shutil.move(plan, directory / plan.name)
