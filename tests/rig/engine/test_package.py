"""The package from Pulumi YAML, TypeScript and Go, on the newest engine."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import requests
import yaml

from tests.support.cli import files_holding, local_task, local_volume
from tests.support.pages import ROOT, blocks

PROGRAMS = Path(__file__).with_name("programs")
PLUGIN = Path(sys.executable).with_name("pulumi-resource-skyiac")


@pytest.fixture
def user(skyiac, engines, languages, monkeypatch):
    monkeypatch.setenv("SKYIAC_PULUMI", str(engines["newest"]))
    tools = (engines["newest"].parent, languages.yaml_host, languages.node / "bin")
    monkeypatch.setenv("PATH", os.pathsep.join(map(str, (*tools, os.environ["PATH"]))))
    (skyiac.home / "state").mkdir(parents=True)
    return skyiac.but(env={"PULUMI_CONFIG_PASSPHRASE": "example", "TOKEN": "canary"})


def write_program(user, **resources):
    config = {"key": {"type": "string", "secret": True}}
    outputs = resources.pop("outputs", {})
    program = {"name": "lab", "runtime": "yaml", "config": config, "resources": resources, "outputs": outputs}
    user.write("Pulumi.yaml", program)
    user.pulumi("stack", "init", "dev")
    user.pulumi("config", "set", "--secret", "key", "canary")


def component(kind, **properties):
    return {"type": f"skyiac:{kind}", "properties": properties}


def outputs_of(user, *flags):
    return user.pulumi("stack", "output", "--json", "--stack", "dev", *flags).json


def test_the_yaml_example(user):
    shutil.copytree(ROOT / "stacks/pulumi-yaml", user.cwd, dirs_exist_ok=True)
    user.pulumi("stack", "init", "dev")
    user.pulumi("config", "set", "--secret", "hfToken", "canary")
    up = user.pulumi("up", "--yes")

    outputs = outputs_of(user)
    assert (outputs["jobIds"], outputs["connection"]) == ([1], "[secret]")
    assert f"rank 1 trains for 3 epochs, and writes to {outputs['checkpoints']}" in user("logs", outputs["cluster"]).out
    assert "canary" not in up.text
    assert not files_holding("canary", user.home / "state", user.cwd)
    assert user.json("status", "--orphans")["orphans"] == []

    user.pulumi("destroy", "--yes", "--skip-preview")
    assert user.node_directories() == []
    assert Path(outputs["checkpoints"], "rank-1").read_text() == "a token of 6 bytes\n"


@pytest.mark.full
def test_the_yaml_in_the_docs(user):
    user.write("Pulumi.yaml", next(text for text in blocks("docs/pulumi-and-python.md", "yaml") if "runtime" in text))
    user.write("src/train.py", "print('trained')")
    user.pulumi("stack", "init", "dev")
    user.pulumi("config", "set", "--secret", "hfToken", "canary")
    user.pulumi("up", "--yes", "--skip-preview")

    assert user("logs", "dev-train").out.endswith("trained\n")
    user.pulumi("preview", "--refresh", "--expect-no-changes")


@pytest.mark.full
def test_files_and_several_clusters_and_a_volume_that_may_be_deleted(user):
    user.write("volume.yaml", local_volume("notes"))
    user.write("task.yaml", local_task("t", volumes={"~/notes": "notes"}, run="echo $PEER > ~/notes/peer"))
    others = {name: component("Cluster", infra="local", cpus=1, allowLoss=True) for name in ("a", "b")}
    write_program(
        user,
        notes=component("Volume", file="volume.yaml", allowLoss=True),
        c=component(
            "Cluster", task="task.yaml", namedVolumes=["${notes}"], envs={"PEER": "${a.headIp}"}, allowLoss=True
        ),
        **others,
    )
    user.pulumi("up", "--yes")

    user("wait", "dev-c")
    assert (user.home / "volumes/notes/data/peer").read_text() == "127.0.0.1\n"
    assert sorted(yaml.safe_load((user.cwd / "skyiac.lock").read_text())["stacks"]["dev"]) == ["a", "b", "c"]
    user.pulumi("destroy", "--yes", "--skip-preview")
    assert (user.node_directories(), list(user.home.glob("volumes/*"))) == ([], [])


@pytest.mark.full
def test_a_service_from_yaml(user):
    user.write("site/index.html", "Hello")
    spec = {"service": {"replicas": 1, "readiness_probe": "/"}, "run": "python3 -m http.server $SKYIAC_SERVICE_PORT"}
    spec["resources"] = {"ports": 8080}
    web = component("Service", spec=spec, infra="local", workdir="site", secrets={"KEY": "${key}"})
    write_program(user, web=web, outputs={"endpoint": "${web.endpoint}", "token": "${web.token}"})
    user.pulumi("up", "--yes")

    assert outputs_of(user)["token"] == "[secret]"
    outputs = outputs_of(user, "--show-secrets")
    answer = requests.get(outputs["endpoint"], headers={"Authorization": f"Bearer {outputs['token']}"}, timeout=30)
    assert answer.text == "Hello"
    assert {name: each["status"] for name, each in user.clusters().items()} == {"dev-web": "UP", "dev-web.1": "UP"}
    assert "GET /" in user("logs", "dev-web.1", "--no-follow", code=None).out
    assert len(user.json("cost")["clusters"]) == 2
    user.pulumi("preview", "--expect-no-changes")
    user.pulumi("destroy", "--yes", "--skip-preview")
    assert user.node_directories() == []


@pytest.mark.full
@pytest.mark.parametrize(
    ("properties", "message"),
    [
        ({"run": "echo ${key}"}, "`run` holds a secret"),
        ({"cpus": "100000"}, "100000"),
        ({"task": "no.yaml"}, "no.yaml"),
    ],
)
def test_a_mistake_in_yaml_is_explained(user, properties, message):
    write_program(user, c=component("Cluster", infra="local", **properties))

    refused = user.pulumi("up", "--yes", "--skip-preview", code=None)

    assert (refused.code != 0, message in refused.text) == (True, True), refused.text
    assert not any(word in refused.text for word in ("canary", "Traceback", "Exception"))


def generate(user, languages, language, directory):
    schema = user.pulumi("package", "get-schema", PLUGIN).out
    subprocess.run([languages.generator, language, directory], input=schema, text=True, check=True)


def check_program(user, *command):
    ended = subprocess.run(command, cwd=user.cwd, env=user.stock_environment, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout + ended.stderr

    outputs = outputs_of(user)
    assert (outputs["jobs"], outputs["connection"]) == ([1], "[secret]")
    assert user("logs", "dev-train").out == f"6 {outputs['path']}\n"
    assert not files_holding("canary", user.home / "state")
    user.pulumi("destroy", "--yes", "--skip-preview", "--stack", "dev")
    assert user.node_directories() == []
    assert Path(outputs["path"], "result").exists()


@pytest.mark.full
def test_the_typescript_sdk_is_type_checked_and_runs(user, languages):
    shutil.copytree(PROGRAMS / "typescript", user.cwd, dirs_exist_ok=True)
    (user.cwd / "node_modules").symlink_to(languages.node / "node_modules")
    generate(user, languages, "nodejs", user.cwd / "sdk")

    subprocess.run(["node", "node_modules/typescript/bin/tsc"], cwd=user.cwd, check=True)

    user.write("Pulumi.yaml", {"name": "typescript", "runtime": "nodejs"})
    check_program(user, "node", "index.js")


@pytest.mark.full
def test_the_go_sdk_compiles_and_runs(user, languages):
    shutil.copytree(PROGRAMS / "go", user.cwd, dirs_exist_ok=True)
    generate(user, languages, "go", user.cwd)

    languages.go("build", "-o", user.home / "program", ".", cwd=user.cwd)

    user.write("Pulumi.yaml", {"name": "go", "runtime": "go"})
    check_program(user, user.home / "program")
