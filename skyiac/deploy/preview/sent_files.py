"""Notes which files were uploaded to each volume, so that the guard lets a later cluster replace them.

A note that is missing, as on another machine of a bucket backend, only makes the guard ask.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

from skyiac.client.contents import Content, contents_of
from skyiac.compiler.plan import Plan, Upload
from skyiac.deploy.preview.copies import new_writes
from skyiac.errors import SkyiacError
from skyiac.filetree.tree import FileTree
from skyiac.home import write_private
from skyiac.state.state import StackState
from skyiac.state.store import Store

_FORMAT = 1


def note_sent_files(store: Store, plan: Plan, volumes: Sequence[StackState]) -> None:
    writes = new_writes(None, plan)
    for volume in volumes:
        sent: dict[str, Content] = {}
        with suppress(SkyiacError, OSError):
            for write in (each for each in writes if each.storage == volume.summary.physical_name):
                if isinstance(write.copy.source, Upload):
                    contents = contents_of(tree_of(store, write.copy.source), write.part)
                    sent |= {str(PurePosixPath(write.path, path)): content for path, content in contents.items()}
            if sent:
                note = {"format": _FORMAT, "files": sent_files(store, volume) | sent}
                write_private(_note(store, volume), json.dumps(note).encode())


def sent_files(store: Store, volume: StackState, below: str = ".") -> dict[str, Content]:
    """Returns the files uploaded under `below`, by relative path. The path of `below` itself is empty."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        if (note := json.loads(_note(store, volume).read_bytes()))["format"] == _FORMAT:
            files = ((PurePosixPath(path), Content(*content)) for path, content in note["files"].items())
            return {"/".join(path.relative_to(below).parts): each for path, each in files if path.is_relative_to(below)}
    return {}


def tree_of(store: Store, upload: Upload) -> FileTree:
    return FileTree(store.context.directory / Path(upload.source).expanduser(), workdir=upload.is_workdir)


def _note(store: Store, volume: StackState) -> Path:
    return store.backend.metadata_dir / "sent" / f"{volume.record.label if volume.record else volume.id.name}.json"
