import os

import pytest

from skyiac.engine import finder
from skyiac.errors import SkyiacError
from skyiac.home import skyiac_home


def _program(path, script="exit 0"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


@pytest.fixture
def bare_path(tmp_path, monkeypatch):
    monkeypatch.delenv("SKYIAC_PULUMI", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    return tmp_path / "bin"


def test_the_engine_is_the_named_one_else_on_path_else_cached(bare_path, tmp_path, monkeypatch):
    cached = _program(skyiac_home() / "engine/bin/pulumi")
    assert finder.find_engine() == cached
    on_path = _program(bare_path / "pulumi")
    assert finder.find_engine() == on_path
    monkeypatch.setenv("SKYIAC_PULUMI", str(named := _program(tmp_path / "other")))
    assert finder.find_engine() == named
    monkeypatch.setenv("SKYIAC_PULUMI", str(tmp_path / "missing"))
    with pytest.raises(SkyiacError, match=r"SKYIAC_PULUMI is .*missing"):
        finder.find_engine()


def test_with_no_source_in_reach_the_error_names_each_and_the_way_by_hand(bare_path, monkeypatch):
    _program(bare_path / "micromamba", "echo 'could not resolve host' >&2; exit 1")
    monkeypatch.setattr(finder, "_OFFICIAL_INSTALLER", "http://127.0.0.1:1/install.sh")

    with pytest.raises(SkyiacError, match=r"(?s)conda-forge: could not resolve host; Pulumi: .*install Pulumi"):
        finder.find_engine()
    assert os.listdir(skyiac_home() / "engine") == ["lock"]
