import io
from pathlib import Path

import pytest

from skyiac.client import zipapp
from skyiac.client.copies import download, upload
from skyiac.errors import SkyiacError
from skyiac.remote.node import Node
from skyiac.runtime.files.destination import receive_copy
from skyiac.runtime.files.wire import TransferError, Wire
from tests.support.agents import AGENT_PYTHON
from tests.support.files import read_files, write_files


def make_node(root):
    write_files(root, {"agent": None, "home": None})
    (root / "agent/agent.pyz").write_bytes(zipapp.build())
    return Node("local", {}, "127.0.0.1", AGENT_PYTHON, str(root / "home"), str(root / "agent"))


@pytest.fixture
def node(tmp_path):
    return make_node(tmp_path / "node")


@pytest.fixture
def source(tmp_path):
    return tmp_path / "source"


@pytest.fixture
def workdir(node):
    return Path(node.home, "sky_workdir")


@pytest.mark.parametrize("path", ["{tmp}/real", "/{tmp}/real", "../../../real", "~/../../real"])
def test_a_local_node_never_reaches_the_machines_own_paths(node, tmp_path, source, path):
    with pytest.raises(SkyiacError, match="not part of the local node"):
        upload(node, str(write_files(source, {"a": ""})), path.format(tmp=tmp_path))
    assert not (tmp_path / "real").exists()


@pytest.mark.parametrize(
    ("what", "target", "expected"),
    [
        ("d/a", "new", {"new": "1"}),
        ("d/a", "new/", {"new/a": "1"}),
        ("d/a", "old", {"old/a": "1"}),
        ("d", "new", {"new/a": "1", "new/.gitignore": "a"}),
        ("d/", "old", {"old/d/a": "1", "old/d/.gitignore": "a"}),
        ("d/.", "old", {"old/a": "1", "old/.gitignore": "a"}),
    ],
)
def test_copies_land_where_cp_would_put_them(node, tmp_path, workdir, what, target, expected):
    files, before = {"d/a": "1", "d/.gitignore": "a"}, {"old/kept": ""}
    write_files(workdir, before)
    upload(node, f"{write_files(tmp_path / 'from', files)}/{what}", target)
    assert read_files(workdir) == before | expected

    write_files(workdir, files)
    download(node, what, f"{write_files(tmp_path / 'to', before)}/{target}")
    assert read_files(tmp_path / "to") == before | expected


def test_downloading_what_is_not_there_creates_nothing(node, tmp_path):
    with pytest.raises(SkyiacError, match="absent: No such file"):
        download(node, "absent", str(tmp_path / "new/copy"))
    assert not (tmp_path / "new").exists()


def received(tmp_path, *entries):
    stream = io.BytesIO()
    wire = Wire(stream, stream)
    for kind, path, *detail in [("directory", ""), *entries]:
        if kind == "file":
            wire.send_entry(path, __file__, 0o100644)
        else:
            wire.send(kind, path, 0o755, "", *detail)
    wire.send("end")
    stream.seek(0)
    return receive_copy(wire, str(tmp_path / "copy"), "name")


@pytest.mark.parametrize("path", ["../escaped", "{tmp}/escaped", "a/../../escaped"])
def test_a_path_cannot_leave_the_destination(tmp_path, path):
    with pytest.raises(TransferError):
        received(tmp_path, ("directory", "a"), ("file", path.format(tmp=tmp_path)))
    assert not (tmp_path / "escaped").exists()


def test_a_link_cannot_lead_a_later_file_out_of_the_destination(tmp_path):
    copy = received(tmp_path, ("directory", "a"), ("link", "a", ".."), ("file", "a/escaped"))
    assert copy.blocked == ["a/escaped"]
    assert not (tmp_path / "escaped").exists()
