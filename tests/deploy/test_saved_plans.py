import json
import shutil

import jsonschema
import pytest

from tests.support.cli import files_holding, local_task, local_volume
from tests.support.processes import kill_with_children, processes_naming

SECRET = "canary-7f3a9c"
WITH_SECRET = {"API_KEY": SECRET}


@pytest.fixture
def author(skyiac, tmp_path):
    user = skyiac.but(env={"PULUMI_CONFIG_PASSPHRASE": "the team's"})
    user.write(".skyiac.yaml", {"project": "team", "state": {"backend": f"file://{tmp_path / 'backend'}"}})
    user.write("code/version", "one")
    user.write("infra/results.yaml", local_volume("results"))
    user.write("infra/train.yaml", _training("cat version"))
    return user


def _training(run):
    return local_task("train", workdir="code", volumes={"~/out": "results"}, secrets={"API_KEY": None}, run=run)


def _fresh_checkout(author, name):
    shutil.copytree(author.cwd, checkout := author.cwd.parent / name / "checkout")
    return author.but(cwd=checkout, home=checkout.parent / "home")


def _save(user, name="plan.json", *flags):
    return user("preview", "infra", "--secret", "API_KEY", "--save-plan", name, *flags, env=WITH_SECRET)


def _apply(user, name="plan.json", *flags, code=0):
    return user("up", "--plan", name, "-y", "--secret", "API_KEY", *flags, env=WITH_SECRET, code=code)


@pytest.mark.full
def test_a_pull_request_is_applied_elsewhere_and_its_stale_twin_is_refused(author, tmp_path):
    said = [_save(author, "plan.json", "--format", "markdown")]
    assert not (tmp_path / "backend").exists()
    jsonschema.validate(json.loads((author.cwd / "plan.json").read_text()), author("schema", "plan").json)
    first = _fresh_checkout(author, "first")
    said.append(_apply(first))
    assert author("logs", "train").out == "one"

    author.write("infra/train.yaml", _training("echo edited"))
    said += [_save(author), _save(author, "twin.json")]
    second = _fresh_checkout(author, "second")
    said.append(second("up", "--plan", "plan.json", "-y"))  # The secret keeps its stored value.
    assert author("logs", "train").out == "edited\n"

    said += [_apply(second, "twin.json", code=1), _apply(author, code=1)]
    assert "the state of cluster train changed" in said[-2].err
    assert "already applied" in said[-1].err
    assert list(author.jobs("train")) == [1, 2]
    assert not [result for result in said if SECRET in result.text]
    assert not files_holding(SECRET, tmp_path)


def test_a_plan_is_refused_for_whatever_differs(author):
    _save(author)
    text = (author.cwd / "plan.json").read_text()

    def refusal(name, change=lambda user: None, secret=SECRET, env=None):
        user = _fresh_checkout(author, name)
        change(user)
        failure = user(
            "up", "--plan", "plan.json", "-y", "--secret", f"API_KEY={secret}", "--format", "json", code=1, env=env
        )
        assert SECRET not in failure.text
        assert "another-value" not in failure.text
        return failure.json["error"]["message"]

    def rewritten(old, new):
        return lambda user: (user.cwd / "plan.json").write_text(text.replace(old, new))

    assert "infra/train.yaml changed" in refusal("task", lambda user: user.write("infra/train.yaml", _training("ls")))
    assert "the files in code changed" in refusal("files", lambda user: user.write("code/version", "two"))
    assert "the secret API_KEY has another value" in refusal("secret", secret="another-value")
    assert "was altered" in refusal("altered", rewritten("cat version", "cat /etc/passwd"))
    assert "cut short" in refusal("cut", rewritten(text[-100:], ""))
    assert "version 0.0.1" in refusal("version", rewritten(json.loads(text)["skyiac_version"], "0.0.1"))
    assert "another passphrase" in refusal("passphrase", env={"PULUMI_CONFIG_PASSPHRASE": "a guess"})
    assert "the private backend" in refusal("backend", lambda user: user.write(".skyiac.yaml", {"project": "team"}))
    config = (author.cwd / ".skyiac.yaml").read_text() + "local: {cpus: 3}\n"
    assert "config, policy" in refusal("config", lambda user: user.write(".skyiac.yaml", config))
    assert author("up", "--plan", "plan.json", "--gpus", "L4", code=2)
    assert (author.clusters(), author.volumes()) == ({}, {})


@pytest.mark.full
def test_a_partly_applied_plan_resumes_and_no_process_shows_the_secret(author):
    _save(author)
    up = author.start("up", "--plan", "plan.json", "-y", "--secret", "API_KEY", env=WITH_SECRET)
    assert any("creating Agent" in line for line in up.stderr)
    assert not processes_naming(SECRET)
    kill_with_children(up)

    _apply(author)

    assert author("logs", "train").out == "one"
    assert (list(author.jobs("train")), len(author.node_directories())) == ([1], 1)


@pytest.mark.full
def test_staleness_is_per_stack_and_the_guard_looks_again(author):
    author.write("infra/train.yaml", local_task("train", num_nodes=2))
    author.write("infra/other.yaml", local_task("other"))
    author("up", "infra", "-y")
    author.write("infra/train.yaml", local_task("train", num_nodes=1))
    assert not any(change["loses_data"] for change in _save(author, "plan.json", "--format", "json").json["changes"])
    author("down", "other", "-y")
    author.write("infra/other.yaml", local_task("other", run="edited since"))
    author("exec", "train", "--num-nodes", "2", "--", "touch result")

    assert "--allow-loss train" in _apply(author, code=1).err
    _apply(author, "plan.json", "--allow-loss", "train")
    assert {name: each["num_nodes"] for name, each in author.clusters().items()} == {"train": 1}
