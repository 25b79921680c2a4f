import os
import shutil
import stat
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skyiac.errors import SkyiacError
from skyiac.filetree import secret_files, snapshot
from skyiac.filetree.selection import select
from skyiac.filetree.tree import FileTree
from tests.support.files import write_files
from tests.support.waiting import eventually


def listed(source, **options):
    return [entry.path for entry in FileTree(source, **options).entries if not stat.S_ISDIR(entry.mode)]


def test_skyignore_replaces_every_rule_of_git(tmp_path):
    rules = {".skyignore": "*.pt\n/top\n", ".gitignore": "a\n", "d/.gitignore": "b\n", ".git/info/exclude": "c\n"}
    write_files(tmp_path, rules | dict.fromkeys(["a", "c", "top", "d/b", "d/top", "d/m.pt"], ""))
    assert listed(tmp_path) == [".gitignore", ".skyignore", "a", "c", "d/.gitignore", "d/b", "d/top"]


def test_the_innermost_gitignore_wins_and_exclude_is_weakest(tmp_path):
    rules = {".git/info/exclude": "*.tmp\n", ".gitignore": "*.log\n!keep.tmp\n", "d/.gitignore": "!*.log\n"}
    write_files(tmp_path, rules | dict.fromkeys(["a.log", "a.tmp", "keep.tmp", "d/a.log"], ""))
    assert listed(tmp_path) == [".gitignore", "d/.gitignore", "d/a.log", "keep.tmp"]


def test_an_ignore_file_saved_on_windows_reads_the_same(tmp_path):
    write_files(tmp_path, {".skyignore": "\ufeffa\r\nb  \r\n", "a": "", "b": "", "c": ""})
    assert listed(tmp_path) == [".skyignore", "c"]


def test_only_a_workdir_takes_rules_from_the_repository_above(tmp_path):
    write_files(tmp_path, {".git": None, ".gitignore": "*.pt\n/src/out\n", "src/m.pt": "", "src/out": "", "src/a": ""})
    assert listed(tmp_path / "src", workdir=True) == ["a"]
    assert listed(tmp_path / "src") == ["a", "m.pt", "out"]


def test_a_workdir_that_its_repository_ignores_is_still_listed(tmp_path):
    write_files(tmp_path, {".git": None, ".gitignore": "*\n", "project/train.py": ""})
    assert listed(tmp_path / "project", workdir=True) == ["train.py"]


def test_a_linked_worktree_uses_the_exclude_file_of_its_repository(tmp_path):
    write_files(tmp_path, {"main/.git/info/exclude": "a\n", "main/.git/worktrees/w/commondir": "../..\n"})
    write_files(tmp_path / "w", {".git": "gitdir: ../main/.git/worktrees/w\n", "a": "", "b": ""})
    assert listed(tmp_path / "w") == ["b"]


def test_git_the_home_excluded_paths_and_pipes_are_left_out(tmp_path, monkeypatch):
    write_files(tmp_path, dict.fromkeys(["a", "sub/.git/HEAD", "state/passphrase", "review.md"], ""))
    os.mkfifo(tmp_path / "pipe")
    monkeypatch.setenv("SKYIAC_HOME", str(tmp_path / "state"))
    assert listed(tmp_path, exclude=[tmp_path / "review.md"]) == ["a"]


FILES = {"train.py": "print(1)", "lib/a.py": "", "latest": Path("lib")}


def test_the_digest_is_that_of_a_fresh_checkout(tmp_path):
    here = write_files(tmp_path / "here", FILES | {"empty": None, "p.json": '{\n  "skyiac_plan": 1\n}', ".git/x": ""})
    (here / "train.py").chmod(0o600)
    os.utime(here / "train.py", (1, 1))
    assert FileTree(here).digest() == FileTree(write_files(tmp_path / "elsewhere", FILES)).digest()


def test_the_digest_covers_paths_content_links_and_the_executable_bit(tmp_path):
    variants = [{}, {}, {"train.py": "print(2)"}, {"b.py": ""}, {"latest": Path("lib2")}, {"latest": "lib"}]
    roots = [write_files(tmp_path / str(number), FILES | variant) for number, variant in enumerate(variants)]
    (roots[1] / "train.py").chmod(0o755)
    assert len({FileTree(root).digest() for root in roots}) == len(roots)


def test_a_single_file_has_a_digest_of_its_content(tmp_path):
    write_files(tmp_path, {"a": "1", "b": "1", "c": "2", "link": Path("a")})
    a, b, c, link = (FileTree(tmp_path / name).digest() for name in ("a", "b", "c", "link"))
    assert a == b == link != c


def test_a_file_is_read_again_only_once_it_has_changed(tmp_path, monkeypatch):
    monkeypatch.setattr(snapshot.Snapshot, "trusts_times_of", lambda *_: True)
    first = FileTree(write_files(tmp_path, {"big": "one"})).digest()
    with monkeypatch.context() as unreadable:
        unreadable.delattr(snapshot, "_chunks")
        assert FileTree(tmp_path).digest() == first
    before = (tmp_path / "big").stat()
    (tmp_path / "big").write_text("two")
    eventually(lambda: os.utime(tmp_path / "big", ns=(0, before.st_mtime_ns)) or FileTree(tmp_path).digest() != first)


def test_a_missing_source_is_named(tmp_path):
    with pytest.raises(SkyiacError, match="absent: No such file"):
        FileTree(tmp_path / "absent").digest()


SEGMENTS = st.sampled_from(["a", "b", "*", "**", "?", "a*", "*.c", "[ab]", "[!a]", "x[[:digit:]]", "\\#", "a b"])
PATTERNS = st.builds(
    lambda negation, start, segments, end: negation + start + "/".join(segments) + end,
    st.sampled_from(["", "", "!"]),
    st.sampled_from(["", "", "/"]),
    st.lists(SEGMENTS, min_size=1, max_size=3),
    st.sampled_from(["", "", "/", " "]),
)
PATHS = [f"{parent}{name}" for parent in ("", "a/", "a/a/", "a/a/a/", "d/") for name in ("b", "ab.c", "x1", "#", "a b")]


@pytest.mark.skipif(not shutil.which("git"), reason="git is the oracle")
@settings(max_examples=100)
@given(st.lists(PATTERNS, max_size=5), st.lists(PATTERNS, max_size=3))
def test_the_listing_agrees_with_git(outer, inner):
    with tempfile.TemporaryDirectory() as directory:
        rules = {".gitignore": "\n".join(outer), "a/.gitignore": "\n".join(inner)}
        repository = {".git/HEAD": "ref: refs/heads/main\n", ".git/objects": None, ".git/refs": None}
        root = write_files(Path(directory), dict.fromkeys(PATHS, "") | rules | repository)
        by_git = subprocess.check_output(["git", "ls-files", "-z", "--others", "--exclude-standard"], cwd=root)
        assert listed(root) == sorted(by_git.decode().split("\0")[:-1])


@pytest.mark.parametrize("top", [{}, {".skyignore": "a"}, {".gitignore": "a"}])
def test_a_skyignore_in_a_subdirectory_counts_from_there_down(tmp_path, top):
    files = {"d/.skyignore": "*.pt\n/big\n", "d/m.pt": "", "d/e/n.pt": "", "d/big/x": "", "d/e/big": "", "o.pt": ""}
    write_files(tmp_path, files | top)
    assert [path for path in listed(tmp_path) if "ignore" not in path] == ["d/e/big", "o.pt"]


def test_a_file_that_secrets_were_read_from_is_no_part_of_any_directory(tmp_path):
    before = FileTree(write_files(tmp_path / "w", {"code.py": ""})).digest()
    secret_files.remember([write_files(tmp_path / "w", {"conf/sec.env": "KEY=1"}) / "conf/sec.env"])
    assert FileTree(tmp_path / "w").digest() == before
    assert list(FileTree(tmp_path / "w/conf/sec.env").snapshot().listing) == [""]  # A mount of that very file is meant.


def test_what_was_previewed_is_what_is_read_though_files_were_added_or_have_grown(tmp_path):
    digest = FileTree(write_files(tmp_path, {"up.log": "one"})).digest()
    write_files(tmp_path, {"up.log": "one, two", "new": ""})
    previewed = FileTree(tmp_path).as_previewed(digest)
    previewed.verify()
    assert [b"".join(previewed.read(*item)) for item in previewed.items() if item[1]] == [b"one"]


@pytest.mark.parametrize("edit", [lambda path: path.write_text("two"), Path.unlink])
def test_a_file_that_changed_after_its_preview_is_refused(tmp_path, edit):
    digest = FileTree(write_files(tmp_path, {"train.py": "one"})).digest()
    edit(tmp_path / "train.py")
    with pytest.raises(SkyiacError, match=r"train\.py has changed"):
        FileTree(tmp_path).as_previewed(digest).verify()
    FileTree(tmp_path).digest()
    with pytest.raises(SkyiacError, match="has changed"):
        FileTree(tmp_path).as_previewed(digest)


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [("./a.txt", ["a.txt"]), ("d", ["d", "d/b.txt"]), ("**/*.txt", ["a.txt", "d/b.txt"]), ("/m/c", ["c"]), ("c", [])],
)
def test_setup_inputs_are_paths_directories_or_globs(tmp_path, pattern, expected):
    sources = {"~/sky_workdir": {"a.txt": "", "d/b.txt": ""}, "/m": {"c": ""}}
    snapshots = {to: FileTree(write_files(tmp_path / to[-1], files)).snapshot() for to, files in sources.items()}
    assert [path.removeprefix("~/sky_workdir/").removeprefix("/m/") for path in select(pattern, snapshots)] == expected
