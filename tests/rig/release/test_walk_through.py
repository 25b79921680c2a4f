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
from tests.support.webhooks import running_webhook

RELEASE = Path("/var/cache/skyiac-dev/release")


@pytest.fixture
def home():
    with tempfile.TemporaryDirectory() as directory, loopback_only():
        shutil.chown(directory, "nobody")
        yield Path(directory)
        while left := processes_under(directory):
            kill(left)


def type_in(home, *words, code=0):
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
    assert ended.returncode == code, ended.stdout.decode()
    return ended.stdout.decode().replace("[y/N] ", "[y/N] y\n")


def commands_of(example):
    return re.findall(r"(?m)^#   (?!export )(.*)", (ROOT / "examples" / example).read_text())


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

    for line in commands_of("versions.yaml"):
        type_in(home, "bash", "-c", line)

    assert read_files(home / "results") == {"1.txt": "0.1\n", "2.txt": "0.5\n"}


def follow_with_a_webhook(home, example):
    """Returns what each of the example's commands printed, and the events that were posted."""
    shutil.copytree(ROOT / "examples", home / "examples")
    with running_webhook() as webhook:
        shell = ("env", f"SKYIAC_NOTIFY_URL={webhook.url}", "bash", "-c")
        printed = [type_in(home, *shell, line, code=100 * ("exits with 100" in line)) for line in commands_of(example)]
    return printed, [message["event"] for message in webhook.messages]


def test_the_example_of_a_sweep_does_what_its_comments_say(home):
    printed, events = follow_with_a_webhook(home, "sweep.yaml")

    assert "the best of 6 runs is lr=0.1,seed=0" in printed[-1]
    assert events == ["failed", "succeeded"]
    assert len(read_files(home / "results")) == 6


@pytest.mark.full
def test_the_example_of_notifications_does_what_its_comments_say(home):
    printed, events = follow_with_a_webhook(home, "notify.yaml")

    assert "job 1 STARTED" in printed[1]
    assert events == ["succeeded"]


@pytest.mark.full
def test_the_example_of_a_graph_compares_both_models(home):
    shutil.copytree(ROOT / "examples", home / "examples")

    printed = type_in(home, "skyiac", "up", "examples/fan-out.yaml")

    assert re.findall(r"(\w+).model is off by", printed) == ["mean", "median"]


@pytest.mark.full
def test_the_example_of_a_job_group_fetches_from_its_server(home):
    shutil.copytree(ROOT / "examples", home / "examples")

    printed = type_in(home, "skyiac", "up", "examples/job-group.yaml")

    assert ("(client) a prompt" in printed, "Job group rollouts SUCCEEDED" in printed) == (True, True)


def test_the_wheel_and_the_git_url_give_the_whole_package():
    def names(package):
        return {path.relative_to(package) for path in package.rglob("*.*") if "__pycache__" not in path.parts}

    (from_wheel,) = RELEASE.glob("from-wheel/lib/*/site-packages/skyiac")
    assert names(from_wheel) == names(RELEASE / "from-git/skyiac") == names(ROOT / "skyiac")
    assert {"skyiac", "pulumi-resource-skyiac"} <= set(os.listdir(RELEASE / "from-git/bin"))
