"""What a newcomer does first: as an ordinary user, outside the checkout, with nothing but the installed package."""

import os
import pty
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.files import read_files
from tests.support.network import loopback_only
from tests.support.pages import ROOT, blocks, transcript
from tests.support.processes import kill, processes_under

RELEASE = Path("/var/cache/skyiac-dev/release")


@pytest.fixture
def home():
    with tempfile.TemporaryDirectory() as directory, loopback_only():
        shutil.chown(directory, "nobody")
        yield Path(directory)
        while left := processes_under(directory):
            kill(left)


def type_in(home, *words):
    """Runs a command at a terminal at which the answer to a question is `y`. Gives all that it printed."""
    env = {
        "HOME": str(home),
        "PATH": f"{RELEASE}/from-wheel/bin:/usr/bin:/bin:{RELEASE}/engine/bin",
        "LANG": "C.UTF-8",
        "PIP_FIND_LINKS": f"{RELEASE}/packages",
        "PIP_NO_INDEX": "1",
    }
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"y\n")
    streams = {"stdin": terminal, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    ended = subprocess.run(words, cwd=home, env=env, user="nobody", group="nogroup", extra_groups=[], **streams)
    os.close(keyboard)
    os.close(terminal)
    assert ended.returncode == 0, ended.stdout.decode()
    return ended.stdout.decode().replace("[y/N] ", "[y/N] y\n")


def test_the_readme_holds_word_for_word(home):
    steps = transcript(*blocks("README.md", "console"))
    assert len(steps) > 1

    for words, shown in steps:
        printed = iter(output := type_in(home, *words).splitlines())
        assert [line for line in shown if line != "..." and line not in printed] == [], output

    assert processes_under(home) == []


def test_the_examples_for_this_machine_run(home):
    shutil.copytree(ROOT / "examples", home / "examples")

    assert "Hello, world, from rank 0 of 1" in type_in(home, "skyiac", "up", "examples/hello.yaml")
    type_in(home, "skyiac", "up", "examples/train.yaml")
    type_in(home, "skyiac", "cp", "train:checkpoints/model.npz", ".")

    assert (home / "model.npz").read_bytes().startswith(b"PK")


def test_the_example_of_versions_does_what_its_comments_say(home):
    shutil.copytree(ROOT / "examples", home / "examples")
    shutil.chown(home / "examples/versions/rate.txt", "nobody")

    for line in re.findall(r"(?m)^#   (.*)", (home / "examples/versions.yaml").read_text()):
        type_in(home, "bash", "-c", line)

    assert read_files(home / "results") == {"1.txt": "0.1\n", "2.txt": "0.5\n"}


def test_the_wheel_and_the_git_url_give_the_whole_package():
    def names(package):
        return {path.relative_to(package) for path in package.rglob("*.*") if "__pycache__" not in path.parts}

    (from_wheel,) = RELEASE.glob("from-wheel/lib/*/site-packages/skyiac")
    assert names(from_wheel) == names(RELEASE / "from-git/skyiac") == names(ROOT / "skyiac")
    assert {"skyiac", "pulumi-resource-skyiac"} <= set(os.listdir(RELEASE / "from-git/bin"))
