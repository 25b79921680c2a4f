import json
import re

import jsonschema
import pytest
import yaml


def check_against_its_schema_line(file):
    """As an editor does: the path starts from the file."""
    (path,) = re.fullmatch(r"# yaml-language-server: \$schema=(.+)", file.read_text().splitlines()[0]).groups()
    schema = json.loads((file.parent / path).read_text())
    jsonschema.validate(yaml.safe_load(file.read_text()), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"no_such_key": 1}, schema)


def uncomment(file):
    """Prose starts with a capital or is indented under it; options are `key: value`."""
    file.write_text(re.sub(r"(?m)^( *)# (?!yaml-)((?:  [\w~/]+|[a-z_]+):(?: |$))", r"\1\2", file.read_text()))
    return yaml.safe_load(file.read_text())


@pytest.mark.full
def test_the_starter_runs_as_it_is(skyiac):
    assert "`skyiac up task.yaml`" in skyiac("init").err
    check_against_its_schema_line(skyiac.cwd / "task.yaml")
    assert "Hello, world, from node 0 of 1." in skyiac("up", "task.yaml", "-y").out


def test_every_option_that_it_shows_is_valid(skyiac):
    skyiac("init", "deep/my train.yml")
    task = uncomment(skyiac.cwd / "deep/my train.yml")
    assert {"num_nodes", "workdir", "volumes", "secrets"} < task.keys()
    assert task["resources"]["autostop"]["down"]
    check_against_its_schema_line(skyiac.cwd / "deep/my train.yml")
    skyiac("validate", "--strict", "deep")


def test_a_file_is_never_overwritten(skyiac):
    skyiac.write("task.yaml", "run: mine")
    assert "task.yaml exists already" in skyiac("init", code=1).err
    assert [(each.name, each.read_text()) for each in skyiac.cwd.iterdir()] == [("task.yaml", "run: mine")]


@pytest.mark.parametrize(("folder", "project"), [("My Models!", "my-models"), ("2026", "2026"), ("模型", "research")])
def test_the_reviewed_layout(skyiac, folder, project):
    skyiac("init", "--reviewed", folder)
    team = skyiac.but(cwd=skyiac.cwd / folder)
    workflow = yaml.safe_load((team.cwd / ".github/workflows/skyiac.yml").read_text())
    team("compile", workflow["env"]["INFRA"])
    config = uncomment(team.cwd / ".skyiac.yaml")
    assert (config["project"], list(config["state"])) == (project, ["backend"])
    for file in (".skyiac.yaml", "infra/hello.yaml"):
        check_against_its_schema_line(team.cwd / file)


def test_the_layout_is_added_to_what_exists(skyiac):
    skyiac.write(".skyiac.yaml", "project: ours")
    assert "kept  .skyiac.yaml" in skyiac("init", "--reviewed").out
    assert (skyiac.cwd / ".skyiac.yaml").read_text() == "project: ours"
    assert (skyiac.cwd / "infra/hello.yaml").exists()
