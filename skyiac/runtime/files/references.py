"""Detects whether a job in its own directory would use the other version's files in `~/sky_workdir`.

Such a job has to wait until it can run in `~/sky_workdir` itself.
"""

from __future__ import annotations

import glob
import os
import re
import stat
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import islice
from typing import Collection, Iterable, Iterator, Sequence

from skyiac.runtime.directory import AgentDirectory, Settings, read_text
from skyiac.runtime.files.job_directory import JobDirectory
from skyiac.runtime.files.layout import location_of
from skyiac.runtime.files.trees import Listing

_NAME = "sky_workdir"
_REFERENCE = re.compile(r"sky_workdir(?:-[\d-]+)?(?![\w-])[\"']?/*([^\s/\"'`:;,&|()<>]*)")
_PLAIN_NAME = re.compile(r"(?!\.+$)[\w.+-]+")
_EDITABLE = re.compile(r"\bpip3?\b.*\binstall\b.*\s(-e|--editable)\b|\bsetup\.py\s+develop\b|\bconda\s+develop\b")
_PARENT = re.compile(r"(?<![\w./])\.\.(?![\w.])")
_PROSE = (".md", ".rst", ".txt", ".log", ".out")
_MAX_SCRIPT_SIZE = 1 << 18
_PROJECT_FILES = ("pyproject.toml", "setup.py")
_IMPORT_HOOKS = ("*.pth", "*.egg-link", "*editable*.py")
_PROGRAM = re.compile(r"(?<![\w/.$-])(~|\$HOME|\$\{HOME\}|)((?:/[\w.+-]+)+)/bin\b")
_SEARCH_DEPTH = 6
_MAX_SEARCHED = 100_000
"""The most directory entries that a search for Python environments visits."""
_IGNORES_SYMLINK_TARGETS = re.compile(
    r"(?<![\w./-])(rm|mv|find|tar|rsync|cp(?=\s+-\w*[rRa])|rmtree)[\s(]+([^\n;&|<>)]*)"
)


def leads_to_uploads(text: str, uploaded: Collection[str]) -> bool:
    """Whether `text` names the workdir itself or one of its `uploaded` top-level entries. All else in it is shared."""
    return any(name in uploaded or not _PLAIN_NAME.fullmatch(name) for name in _REFERENCE.findall(text))


def reason_in_scripts(scripts: Iterable[str], uploaded: Collection[str]) -> str | None:
    for script in scripts:
        if _EDITABLE.search(script.replace("\\\n", " ")):
            return "it makes an editable install"
        if leads_to_uploads(script, uploaded):
            return "its script or variables name that path"
    return None


def reason_on_node(
    directory: AgentDirectory, settings: Settings, listing: Listing, uploaded: Collection[str], scripts: Sequence[str]
) -> str | None:
    if directory.read_wrapper_config().get("container") and any(name in listing for name in _PROJECT_FILES):
        return "its container may have an editable install of it"
    bashrc = read_text(f"{settings.home}/.bashrc") or ""
    for hook in _import_hooks(settings, [*scripts, bashrc]):
        if leads_to_uploads(read_text(hook) or "", uploaded):
            return f"an editable install points there ({os.path.basename(hook)})"
    if leads_to_uploads(bashrc, uploaded):
        return "~/.bashrc names that path"
    return None


def reason_in_directory(
    own: JobDirectory, listing: Listing, uploaded: Collection[str], scripts: Sequence[str], *, is_setup: bool
) -> str | None:
    root = own.path
    if is_setup and (venv := next((path for path in own.shared if os.path.exists(f"{root}/{path}/pyvenv.cfg")), None)):
        return f"its setup may rebuild the virtual environment {venv}"
    if not own.is_beside_workdir and any(map(_PARENT.search, scripts)):
        return "its script names a path above it"
    if misuse := next(filter(None, (_misuse_of_link(script, own.shared) for script in scripts)), None):
        return f"its script {misuse}"
    workdir = os.path.realpath(own.workdir)
    for path in own.shared:  # Such as after `ln -s src/model model` in `setup`.
        target = os.path.relpath(os.path.realpath(f"{root}/{path}"), workdir)
        if target == "." or (target != path and target in listing):
            return f"{path} is a link to its files"
    for path, (mode, content) in listing.items():
        if stat.S_ISLNK(mode) and leads_to_uploads(content, uploaded):
            return f"{path} is a link to it"
        if stat.S_ISREG(mode) and not path.endswith(_PROSE) and not path.startswith(".git/"):
            text = _read_script(f"{root}/{path}")
            if _NAME.encode() in text and leads_to_uploads(text.decode(errors="replace"), uploaded):
                return f"{path} names that path"
            if path.endswith(".sh") and (misuse := _misuse_of_link(text.decode(errors="replace"), own.shared)):
                return f"{path} {misuse}"
    return None


def _misuse_of_link(script: str, links: Sequence[str]) -> str | None:
    """A description of a command in `script` that would act on one of `links`, and not on its target.

    After `cp -r checkpoints backup`, the backup would be only another link. `find data` would find nothing.
    """
    for program, arguments in _IGNORES_SYMLINK_TARGETS.findall(script.replace("\\\n", " ")):
        words = [word.strip("\"'") for word in arguments.replace(",", " ").split() if not word.startswith("-")]
        sources = words[:-1] if program in ("cp", "mv", "rsync") else words[:1] if program == "find" else words
        for pattern in map(os.path.normpath, filter(None, sources)):
            for link in links:
                if pattern == "." or fnmatchcase(link, pattern):
                    return f"runs `{program}` on {link}, which in a job's own directory is only a link"
    return None


def _read_script(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            text = file.read(_MAX_SCRIPT_SIZE)
    except OSError:
        return b""
    return text if len(text) < _MAX_SCRIPT_SIZE else b""


def _import_hooks(settings: Settings, scripts: Iterable[str]) -> Iterator[str]:
    """Yield the import hooks of each Python environment that is on PATH, named in a script, or in a usual place."""
    path = settings.env.get("PATH") or os.environ.get("PATH", "")
    named = (("~" if home else "") + rest for script in scripts for home, rest in _PROGRAM.findall(script))
    prefixes = {"/usr", "/usr/local", *(location_of({"path": each}, settings) for each in named)}
    prefixes.update(os.path.dirname(entry) for entry in path.split(":") if entry.endswith("/bin"))
    for top in (settings.home, "/opt"):
        prefixes.update(filter(None, islice(_search_environments(top), _MAX_SEARCHED)))
    for prefix in prefixes:
        for packages in glob.iglob(f"{glob.escape(prefix)}/lib/python3*/*-packages"):
            for pattern in _IMPORT_HOOKS:
                yield from glob.iglob(f"{glob.escape(packages)}/{pattern}")


def _search_environments(top: str) -> Iterator[str | None]:
    """Search `top` breadth first, and yield for each entry its parent if it is a `lib`, and otherwise None.

    Links and mounts are not entered.
    """
    queue = [(top, 0)]
    for directory, depth in queue:
        with suppress(OSError), os.scandir(directory) as entries:
            for entry in entries:
                yield directory if entry.name == "lib" else None
                if depth == _SEARCH_DEPTH or entry.name in ("lib", "pkgs", ".git"):
                    continue
                if entry.is_dir(follow_symlinks=False) and (entry.name == _NAME or not os.path.ismount(entry.path)):
                    queue.append((entry.path, depth + 1))
