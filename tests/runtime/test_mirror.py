"""Syncing another version to a directory in which jobs work."""

import hashlib
import os
import shutil
import stat
import tempfile
from contextlib import closing, suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skyiac.runtime.files import trees
from skyiac.runtime.files.mirror import Mirror
from tests.support.files import read_files, write_files


class Node:
    def __init__(self, root):
        self.root, self.place = root, root / "place"

    def update(self, files, *, dies_at=None):
        """`dies_at` is a content, in the middle of which the process is gone without cleaning up."""
        listing, contents = {"": (stat.S_IFDIR | 0o755, "")}, {}
        for path, value in files.items():
            listing |= {str(parent): listing[""] for parent in Path(path).parents[:-1]}
            if isinstance(value, Path):
                listing[path] = stat.S_IFLNK | 0o777, str(value)
            else:
                contents[content := hashlib.sha256(value.encode()).hexdigest()] = value.encode()
                listing[path] = stat.S_IFREG | 0o644, content
        root, built = trees.build(listing)
        assert trees.flatten(root, lambda ids: ([built[each]] for each in ids)) == listing

        def chunks(content):
            yield contents[content]
            if contents[content].decode() == dies_at:
                os._exit(0)

        if dies_at and (child := os.fork()):
            return os.waitpid(child, 0)
        with closing(Mirror(str(self.place), str(self.root / "state"))) as mirror:
            mirror.update(listing, lambda ids: map(chunks, ids), None)
        return mirror

    @property
    def files(self):
        return read_files(self.place)


@pytest.fixture
def node(tmp_path):
    return Node(tmp_path)


def test_what_a_job_wrote_stays(node):
    node.update({"old/code.py": "", "log.txt": "", "patched.py": "", "gone/x": ""})
    written = {"old/model.pt": "weights", "log.txt": "loss 0.1", "patched.py": "by setup"}
    write_files(node.place, written)
    node.update({"patched.py": ""})
    assert node.files == written


def test_a_changed_file_that_a_job_changed_too_survives_beside_it(node):
    for number in (1, 2):
        node.update({"a": f"sent {number}"})
        write_files(node.place, {"a": f"job's {number}"})
    node.update({"a": "sent 3"})
    assert node.files == {"a": "sent 3", "a.conflict-1": "job's 1", "a.conflict-2": "job's 2"}


def test_an_output_that_was_fetched_and_sent_back_is_still_the_jobs(node):
    write_files(node.place, {"last.pt": "weights"})
    assert node.update({"last.pt": "weights"}).conflicts == []
    node.update({})
    assert node.files == {"last.pt": "weights"}


@pytest.mark.parametrize(("written", "sent"), [("out/model.pt", "out"), ("out", "out/model.pt")])
def test_an_output_of_another_file_type_is_renamed(node, written, sent):
    write_files(node.place, {written: "weights"})
    node.update({sent: "sent"})
    assert node.files == {sent: "sent", written.replace("out", "out.conflict-1"): "weights"}


def test_a_link_that_a_job_put_in_place_of_a_directory_is_neither_followed_nor_replaced(node, tmp_path):
    node.update({"data/a": "one", "data/b": "two"})
    (node.place / "data").rename(tmp_path / "outside")
    (node.place / "data").symlink_to(tmp_path / "outside")
    assert node.update({"data/b": "changed", "data/c": "new"}).blocked == ["data/b", "data/c"]
    assert read_files(tmp_path / "outside") == {"a": "one", "b": "two"}


def test_what_the_node_lost_is_written_again(node):
    files = {"d/a": "one", "b": "two"}
    node.update(files)
    shutil.rmtree(node.place / "d")
    before = (node.place / "b").stat()
    os.truncate(node.place / "b", 0)  # As after a power cut.
    os.utime(node.place / "b", ns=(before.st_atime_ns, before.st_mtime_ns))
    node.update(files)
    assert node.files == files


def test_a_reader_keeps_the_old_file(node):
    node.update({"run.sh": "old"})
    with open(node.place / "run.sh") as held:
        node.update({"run.sh": "new script"})
        assert held.read() == "old"


@pytest.mark.parametrize("cut", ["big", "cut/below/half"])
def test_an_update_that_is_killed_leaves_whole_files_and_is_finished_by_the_next(node, cut):
    node.update({"big": "old"})
    node.update({"arrived/a": "whole", "big": "old", cut: "half"}, dies_at="half")
    assert {name: text for name, text in node.files.items() if "partial" not in name} == {
        "arrived/a": "whole",
        "big": "old",
    }
    node.update({"big": "old"})
    assert node.files == {"big": "old"}


LEAVES = st.sampled_from(["one", "two", Path("a"), Path("..")])
BRANCHES = st.dictionaries(st.sampled_from("ab"), LEAVES | st.dictionaries(st.sampled_from("ab"), LEAVES, min_size=1))
TREES = BRANCHES.map(
    lambda tree: {
        "/".join(filter(None, [name, below])): leaf
        for name, value in tree.items()
        for below, leaf in (value.items() if isinstance(value, dict) else [("", value)])
    }
)


@settings(max_examples=60)
@given(st.lists(TREES, min_size=3, max_size=3))
def test_the_node_follows_any_history_of_the_source(history):
    with tempfile.TemporaryDirectory() as directory:
        node = Node(Path(directory))
        for files in history:
            node.update(files)
            assert node.files == files


@settings(max_examples=100)
@given(st.lists(st.tuples(TREES, st.sampled_from(["a", "b", "a/a", "a/b", "b/a"])), min_size=4, max_size=4))
def test_no_history_of_the_source_destroys_what_jobs_wrote(history):
    with tempfile.TemporaryDirectory() as directory:
        node, outputs = Node(Path(directory)), set()
        for number, (files, path) in enumerate(history):
            node.update(files)
            assert outputs <= set(node.files.values())
            place = node.place / path
            if not place.is_symlink() and not place.parent.is_symlink() and node.files.get(path) not in outputs:
                with suppress(OSError):
                    write_files(node.place, {path: f"output {number}"})
                    outputs.add(f"output {number}")
