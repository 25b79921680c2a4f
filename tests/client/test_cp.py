import io
import os
import subprocess
import sys
from pathlib import Path

import pytest

from skyiac.client.collector import Collector
from skyiac.client.cp import Endpoint, download, upload
from skyiac.errors import SkyiacError
from skyiac.runtime.files.patterns import expand, may_match
from skyiac.runtime.files.wire import TransferError, Wire
from tests.client.test_copies import make_node
from tests.support.files import read_files, write_files
from tests.support.releases import unpack_release

NAMES = [
    "a.txt",
    "b.txt",
    ".c.txt",
    "runs/1/m.json",
    "runs/2/m.json",
    "runs/2/deep/m.json",
    "runs/log",
    "r[1]/x",
    "r1/x",
]
FILES = {name: name for name in NAMES}


@pytest.fixture
def end(tmp_path):
    return Endpoint(0, make_node(tmp_path / "node [*]"), {})


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*.txt", ["a.txt", "b.txt"]),
        (".*", [".c.txt"]),
        ("[!a].tx?", ["b.txt"]),
        ("runs/*/m.json", ["1/m.json", "2/m.json"]),
        ("runs/*/", ["1", "2"]),
        ("runs/**/m.json", ["1/m.json", "2/deep/m.json", "2/m.json"]),
        ("runs/**/*", ["1", "2", "log"]),
        ("r[1]/*", ["x"]),
        ("r[12]/x", ["r1/x"]),
        ("a.txt/*", []),
        ("$(echo a)*", []),
    ],
)
def test_matches_are_named_from_their_first_wildcard_on(tmp_path, pattern, expected):
    write_files(tmp_path, FILES)
    os.mkfifo(tmp_path / "pipe.txt")
    (tmp_path / "runs/1/loop").symlink_to("..")
    assert list(expand(f"{tmp_path}/{pattern}")) == expected
    assert all(may_match(pattern, name, is_directory=False) for name in expected)


def test_globs_go_both_ways_and_a_name_that_exists_is_no_glob(end, tmp_path, monkeypatch):
    monkeypatch.chdir(write_files(tmp_path / "here", FILES))
    upload([end], ["runs/*/m.json", "r[1]", "a.txt"], "in")
    upload([end], ["r1"], "in")
    sent = {"1/m.json": "runs/1/m.json", "2/m.json": "runs/2/m.json"}
    assert read_files(Path(end.node.home, "sky_workdir/in")) == sent | {n: n for n in ("r[1]/x", "r1/x", "a.txt")}

    download([end], "~/sky_workdir/in/?/*.json", "back")
    download([end], "in/r[1]/x", "literal")
    assert (read_files(Path("back")), Path("literal").read_text()) == (sent, "r[1]/x")

    for copy, error in [
        (lambda: download([end], "in/*.txt", "literal"), "literal is a file"),
        (lambda: download([end], "*;touch ran", "none"), "nothing matches"),
        (lambda: download([end], "/et?", "none"), "not part of the local node"),
        (lambda: upload([end], ["*.pt"], "none"), "nothing matches"),
        (lambda: upload([end], ["runs/1/m.json", "runs/2/m.json"], "none"), "would both be copied to m.json"),
        (lambda: upload([end], ["runs/*/m.json", "back/2"], "none"), "would both be copied to 2/m.json"),
    ]:
        with pytest.raises(SkyiacError, match=error):
            copy()
    assert not [*tmp_path.rglob("none"), *tmp_path.rglob("ran")]


@pytest.mark.parametrize(("source", "name"), [("*.pt", ".bashrc"), ("*/m.json", "notes"), ("model.pt", "model.pt")])
def test_a_node_cannot_answer_with_files_that_were_not_asked_for(tmp_path, source, name):
    stream = io.BytesIO()
    wire = Wire(stream, stream)
    wire.send("matches")
    wire.send_entry(name, __file__, 0o100644)
    stream.seek(0)
    with pytest.raises(TransferError, match="not asked for"):
        Collector(source, str(tmp_path), source).receive(wire, "")
    assert read_files(tmp_path) == {}


def test_an_agent_without_globs_sends_a_file_of_that_name_and_otherwise_asks_for_up(end, tmp_path):
    build = "import sys; from skyiac.client import zipapp; sys.stdout.buffer.write(zipapp.build())"
    old = subprocess.check_output([sys.executable, "-c", build], cwd=unpack_release(tmp_path / "release"))
    Path(end.node.agent_dir, "agent.pyz").write_bytes(old)
    upload([end], [f"{write_files(tmp_path / 'here', {'a[1]': 'text'})}/a*"], "")
    download([end], "a[1]", str(tmp_path / "copy"))
    assert (tmp_path / "copy").read_text() == "text"
    with pytest.raises(SkyiacError, match="knows neither globs") as failure:
        download([end], "a*", str(tmp_path / "copy"))
    assert "`skyiac up`" in failure.value.hint
