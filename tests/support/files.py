"""Small trees of files, written and read back as dictionaries."""

import os
from pathlib import Path


def write_files(root, files):
    """A value is a file's text, a `Path` for a symlink's target, or None for a directory."""
    root.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            path.mkdir()
        elif isinstance(content, Path):
            path.symlink_to(content)
        else:
            path.write_bytes(content.encode())
    return root


def read_files(root):
    """The inverse of `write_files`. Of directories, only the empty ones are listed."""
    found = {}
    for directory, directories, files in os.walk(root):
        for path in (Path(directory, name) for name in directories + files):
            name = str(path.relative_to(root))
            if path.is_symlink():
                found[name] = path.readlink()
            elif path.is_file():
                found[name] = path.read_bytes().decode()
            elif not any(path.iterdir()):
                found[name] = None
    return found
