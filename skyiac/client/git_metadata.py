"""A small `.git` for the nodes, so that a job can ask git for its commit, branch, tags, status and diff.

The real one may hold credentials, hooks, stashes and gigabytes of history. This has the last commits, the names of the
files in the newest, and the committed content of only those files that were edited or deleted, and are not ignored.
"""

import os
import re
import shutil
import subprocess
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit, urlunsplit

_COMMITS = 1000
_SHA256_DIGITS = 64
_PLAIN_INDEX = ("-c", "core.splitIndex=false", "-c", "core.fsmonitor=false", "-c", "index.version=2")
# The nodes' copies have other inodes and owners than these files.
_CONFIG = (
    "[core]\n\trepositoryformatversion = {version}\n\tcheckStat = minimal\n\ttrustctime = false\n[gc]\n\tauto = 0\n"
)


@dataclass(frozen=True)
class Checkout:
    root: str
    commit: str
    branch: str
    """The branch's full ref, or `HEAD` if it is detached."""
    is_top: bool
    """Whether `root` is the top of its repository, and not a directory in it."""

    @classmethod
    def at(cls, root: str) -> "Checkout | None":
        """The checkout that holds `root`. None outside a repository, before its first commit, or without git."""
        if not (shutil.which("git") and any(os.path.exists(location / ".git") for location in Path(root, "x").parents)):
            return None
        found = _git(root, "rev-parse", "HEAD", "--symbolic-full-name", "HEAD", check=False).split()
        return cls(root, found[0], found[1], os.path.exists(f"{root}/.git")) if found[1:] else None

    def write_history(self, target: Path) -> None:
        """Write the small `.git` to `target`, except for what `write_status` adds."""
        history = [
            line.split() for line in self._git("rev-list", "--parents", f"-{_COMMITS}", self.commit).splitlines()
        ]
        commits = {commit for commit, *_ in history}
        tags = [
            line.split()
            for line in self._git(
                "for-each-ref", "--format=%(refname) %(objectname) %(*objectname)", "refs/tags"
            ).splitlines()
        ]
        tags = [tag for tag in tags if tag[-1] in commits]
        directories = [line.split() for line in self._git("ls-tree", "-r", "-d", "-z", self.commit).split("\0") if line]
        trees = [
            self._git("rev-parse", f"{self.commit}^{{tree}}").strip(),
            *(row[2] for row in directories if row[1] == "tree"),
        ]

        cut = {commit for commit, *parents in history if not commits.issuperset(parents)}
        shallow = Path(self.root, self._git("rev-parse", "--git-path", "shallow").strip())
        cut.update(commits.intersection(shallow.read_text().split()) if shallow.is_file() else ())
        files = {
            "HEAD": self.commit if self.branch == "HEAD" else f"ref: {self.branch}",
            **({} if self.branch == "HEAD" else {self.branch: self.commit}),
            **({"packed-refs": "\n".join(f"{tag[1]} {tag[0]}" for tag in tags)} if tags else {}),
            **({"shallow": "\n".join(sorted(cut))} if cut else {}),
            "config": self._config(),
        }
        (target / "refs").mkdir(parents=True)
        for name, text in files.items():
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            (target / name).write_bytes(os.fsencode(f"{text}\n"))
        self._pack(target, [*sorted(commits), *(tag[1] for tag in tags), *trees])
        read_tree = ("read-tree", "--no-sparse-checkout", self.commit)
        _git(self.root, *_PLAIN_INDEX, *read_tree, GIT_INDEX_FILE=str(target / "index"))

    def edited(self) -> dict[str, str]:
        """The committed blob's id for each file that differs from the commit."""
        fields = self._git("diff", "--raw", "-z", "--no-renames", "--no-abbrev", self.commit).split("\0")
        rows = ((change.split(), path) for change, path in zip(fields[::2], fields[1::2], strict=False))
        return {path: row[2] for row, path in rows if row[4] in "MTD" and row[0] != ":160000"}

    def write_status(
        self, target: Path, edited: dict[str, str], sent: Container[str], ignores: Callable[[str], bool]
    ) -> None:
        """Make git on a node see the edits and deletions of files that are sent, and skip the files that are not."""
        tracked = self._git("ls-tree", "-r", "--name-only", "-z", self.commit).split("\0")[:-1]
        missing = [path for path in tracked if path not in sent]
        unsent = {path for path in missing if os.path.lexists(f"{self.root}/{path}") or ignores(path)}
        if unsent:
            names = "".join(f"{path}\0" for path in sorted(unsent))
            skip = ("update-index", "--skip-worktree", "-z", "--stdin")
            _git(self.root, *_PLAIN_INDEX, *skip, stdin=names, GIT_INDEX_FILE=str(target / "index"))
        if blobs := sorted(blob for path, blob in edited.items() if path not in unsent):
            self._pack(target, blobs)

    def _pack(self, target: Path, objects: Iterable[str]) -> None:
        """Write `objects` as a pack. It has no deltas, so that the same objects give the same bytes."""
        (target / "objects/pack").mkdir(parents=True, exist_ok=True)
        options = ("--quiet", "--window=0", "--no-reuse-delta", "--threads=1")
        names = "".join(f"{name}\n" for name in dict.fromkeys(objects))
        _git(self.root, "pack-objects", *options, str(target / "objects/pack/pack"), stdin=names)

    def _config(self) -> str:
        is_sha256 = len(self.commit) == _SHA256_DIGITS
        text = _CONFIG.format(version=int(is_sha256)) + "[extensions]\n\tobjectformat = sha256\n" * is_sha256
        if url := without_login(_git(self.root, "config", "--get", "remote.origin.url", check=False).strip()):
            text += f'[remote "origin"]\n\turl = {url}\n'
        return text

    def _git(self, *arguments: str) -> str:
        return _git(self.root, *arguments)


def without_login(url: str) -> str | None:
    """The URL without its credentials. None unless it is a plain remote address."""
    if "://" in url:
        try:
            parts = urlsplit(url)
        except ValueError:
            return None
        user = "git@" if parts.netloc.startswith("git@") else ""
        url = urlunsplit((parts.scheme, user + parts.netloc.rpartition("@")[2], parts.path, "", ""))
    return url if re.fullmatch(r"(\w+://(git@)?|[\w.-]+@)[\w.-]+(:\d+)?[:/][\w./~%+-]*", url) else None


def _git(root: str, *arguments: str, stdin: str = "", check: bool = True, **variables: str) -> str:
    # A hook that runs skyiac has variables that would point git at the hook's own repository.
    inherited = {
        name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE")
    }
    env = inherited | {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "GIT_TERMINAL_PROMPT": "0"} | variables
    done = subprocess.run(
        ["git", "-C", root, *arguments], input=os.fsencode(stdin), capture_output=True, env=env, check=check
    )
    return "" if done.returncode else os.fsdecode(done.stdout)
