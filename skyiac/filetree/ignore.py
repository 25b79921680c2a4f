"""Ignore files, read as git reads them."""

import os
import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

# pathspec lets a pattern match all that lies below a match, whereas git judges each path alone: `!keep/` brings back
# the directory, not what other rules ignore in it. A last segment that no real path has ties a pattern to one path.
_FILE, _DIRECTORY, _EITHER = "/\0f", "/\0d", "/\0?"
_TRAILING_SPACES = re.compile(r"((?:\\.|[^\\])*?) *")
_NAMED_GROUP = re.compile(r"(?<!\\)\(\?P<\w+>")
_POSIX_CLASSES = {
    "[:alnum:]": "a-zA-Z0-9", "[:alpha:]": "a-zA-Z", "[:digit:]": "0-9", "[:lower:]": "a-z", "[:upper:]": "A-Z",
    "[:xdigit:]": "0-9a-fA-F", "[:blank:]": " \t", "[:space:]": " \t\r\n",
}  # fmt: skip


@dataclass(frozen=True)
class _Rule:
    ignores: bool
    by_name: bool
    """Whether the rule matches only the last segment of a path, at any depth."""
    regex: str


class IgnoreFile:
    """The rules of one file. They apply to the paths that start with `prefix`, which is empty or ends in a slash."""

    def __init__(self, lines: Iterable[str], prefix: str) -> None:
        self._skip = len(prefix)
        # The last rule that matches decides, so neighbours with the same effect can share an expression.
        rules = [rule for rule in map(_parse, lines) if rule]
        runs = [(ignores, list(run)) for ignores, run in groupby(reversed(rules), lambda rule: rule.ignores)]
        self._runs: list[tuple[bool, re.Pattern[str], re.Pattern[str]]] = [
            (ignores, _any_of(run, by_name=True), _any_of(run, by_name=False)) for ignores, run in runs
        ]

    @classmethod
    def read(cls, file: Path, prefix: str) -> "IgnoreFile":
        text = os.fsdecode(file.read_bytes()).removeprefix("\ufeff")
        return cls(text.replace("\r\n", "\n").split("\n"), prefix)

    def match(self, path: str, name: str, is_directory: bool) -> bool | None:
        """True if `path` is ignored, False if a `!` rule includes it again, and None if no rule matches."""
        end = _DIRECTORY if is_directory else _FILE
        for ignores, names, paths in self._runs:
            if names.match(name + end) or paths.match(path[self._skip :] + end):
                return ignores
        return None


def is_ignored(files: tuple[IgnoreFile, ...], path: str, name: str, is_directory: bool) -> bool:
    """Whether the innermost file that matches `path` ignores it. `files` lists the innermost first."""
    for file in files:
        if (result := file.match(path, name, is_directory)) is not None:
            return result
    return False


def inherited_rules(directory: Path, *, from_above: bool) -> tuple[str, tuple[IgnoreFile, ...]]:
    """The prefix of `directory` in its repository, and the rules that apply besides its own `.gitignore` files.

    A directory that its repository ignores was named on purpose, so it inherits no rules.
    """
    candidates = [directory, *directory.parents] if from_above else [directory]
    top = next((location for location in candidates if os.path.exists(location / ".git")), None)
    if top is None:
        return "", ()
    exclude = _common_git_directory(top) / "info" / "exclude"
    rules: tuple[IgnoreFile, ...] = (IgnoreFile.read(exclude, ""),) if os.path.isfile(exclude) else ()
    prefix = ""
    for name in directory.relative_to(top).parts:
        if (gitignore := top / prefix / ".gitignore").is_file():
            rules = (IgnoreFile.read(gitignore, prefix), *rules)
        if is_ignored(rules, prefix + name, name, True):
            return "", ()
        prefix += f"{name}/"
    return prefix, rules


def _common_git_directory(top: Path) -> Path:
    """The repository's main git directory. In a linked worktree or a submodule, `.git` is a file that points to it."""
    git = top / ".git"
    if git.is_file():
        git = top / os.fsdecode(git.read_bytes()).removeprefix("gitdir:").strip()
    if os.path.isfile(git / "commondir"):
        git /= os.fsdecode((git / "commondir").read_bytes()).strip()
    return git


def _parse(line: str) -> _Rule | None:
    """The rule on a line. None for a comment, a blank line, or a malformed pattern, which in git matches nothing."""
    from pathspec import GitIgnoreSpec  # Slow to import, and many trees have no ignore file.

    trimmed = _TRAILING_SPACES.fullmatch(line)
    if line.startswith("#") or not trimmed:
        return None
    glob = trimmed[1].removeprefix("!")
    end = _DIRECTORY if glob.endswith("/") else _EITHER
    glob = glob.removesuffix("/")
    if not glob or "//" in glob:
        return None
    by_name = "/" not in glob
    glob = "/" + glob.removeprefix("/")
    if glob.endswith("/**"):
        glob = "/*" if by_name else f"{glob}/*"
    for posix_class, members in _POSIX_CLASSES.items():
        glob = glob.replace(posix_class, members)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)  # `re` warns about `[[`, which is fine in a glob.
            (pattern,) = GitIgnoreSpec.from_lines([glob + end]).patterns
    except (ValueError, re.error):
        return None
    regex = getattr(pattern, "regex", None)
    return _Rule(not line.startswith("!"), by_name, _NAMED_GROUP.sub("(?:", regex.pattern)) if regex else None


def _any_of(rules: list[_Rule], *, by_name: bool) -> re.Pattern[str]:
    # Without its `^`, an alternative that starts with a letter fails fast on the first character.
    alternatives = [rule.regex.removeprefix("^") for rule in rules if rule.by_name == by_name]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        return re.compile("|".join(alternatives) or "(?!)", re.DOTALL)
