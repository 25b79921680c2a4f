"""Which engines are refused. `tests/rig/engine` runs the real ones."""

import os
import shutil

import pytest

from skyiac.cli.main import run
from skyiac.engine.workspace import Workspace
from skyiac.errors import SkyiacError
from skyiac.home import skyiac_home
from tests.formats.stored import RELEASES


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs a program that prints a version, and returns the file that lists its calls."""

    def install(version):
        (program := tmp_path / "new").write_text(f'#!/bin/sh\necho "$@" >>{tmp_path}/calls\necho "{version}"\n')
        program.chmod(0o755)
        monkeypatch.setenv("SKYIAC_PULUMI", str(program.replace(tmp_path / "pulumi")))
        return tmp_path / "calls"

    return install


def workspace():
    return Workspace("skyiac", "s3://bucket", "passphrase")


@pytest.mark.parametrize("version", ["3.125.0", "v3.280.0", "v3.1000.1-alpha.x1"])
def test_a_supported_engine_is_asked_only_once(install, version):
    calls = install(version)
    workspace()
    workspace()
    assert calls.read_text() == "version\n"


@pytest.mark.parametrize(
    ("version", "why"),
    [
        ("v3.124.9", "is Pulumi 3.124.9, which is too old"),
        ("v3.99.0", "too old"),
        ("v2.200.0", "too old"),
        ("v4.0.0", "is Pulumi 4.0.0, a major version"),
        ("", "does not report"),
    ],
)
def test_any_other_is_refused_even_in_the_place_of_one_that_was_accepted(install, version, why):
    install("v3.200.0")
    workspace()
    install(version)
    with pytest.raises(SkyiacError, match=rf"{why}.*\nhelp: install Pulumi 3.125 or a later 3.x") as raised:
        workspace()
    assert raised.value.code == "unsupported-engine"


def test_the_cache_expires_since_a_shim_can_switch_engines(install):
    calls = install("v3.200.0")
    workspace()
    os.utime(next(skyiac_home().glob("engine-versions/*")), (0, 0))
    workspace()
    assert calls.read_text() == "version\n" * 2


def test_a_shim_that_fails_is_quoted(install):
    install('$(echo No version is set >&2)"; exit "1')
    with pytest.raises(SkyiacError, match="does not report a Pulumi version: No version is set"):
        workspace()


def test_a_damaged_cache_is_made_again(install):
    calls = install("v3.200.0")
    workspace()
    os.truncate(next(skyiac_home().glob("engine-versions/*")), 4)
    workspace()
    workspace()
    assert calls.read_text() == "version\n" * 2


@pytest.mark.parametrize("command", ["down train -y --forget", "unlock train"])
def test_a_command_with_an_unsupported_engine_changes_nothing(install, command, tmp_path, monkeypatch, capsys):
    def files():
        found = (path for path in skyiac_home().glob("state/**/*") if path.is_file())
        return {path: path.read_bytes() for path in found if path.parent.name != "history"}  # It has the failure.

    shutil.copytree(RELEASES[-1] / "home", skyiac_home())
    monkeypatch.chdir(tmp_path)
    calls, before = install("v4.0.0"), files()

    assert run(command.split()) == 1

    assert "is Pulumi 4.0.0" in capsys.readouterr().err
    assert (set(calls.read_text().split()), files()) == ({"version"}, before)
