import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from skyiac.cli.main import run


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Writes files, runs a command, and gives its exit code, stdout and stderr."""
    monkeypatch.chdir(tmp_path)

    def cli(*arguments, **files):
        for name, text in files.items():
            Path(f"{name}.yaml").write_text(text)
        return run(arguments), *capsys.readouterr()

    return cli


def test_text_marks_the_span_and_gives_the_fix(cli):
    text = "run: a\nresources: {labels: {世界: a}, acelerators: T4}\n" + "\n" * 7 + "run: b\n"
    assert cli("validate", "t.yaml", t=text) == (
        1,
        "t.yaml: failed (2 errors)\n",
        """\
error[unknown-key]: unknown key `acelerators` in `resources`
 --> t.yaml:2:30
  |
2 | resources: {labels: {世界: a}, acelerators: T4}
  |                                ^^^^^^^^^^^
  = help: did you mean `accelerators`?

error[duplicate-key]: `run` is given twice
  --> t.yaml:10:1
   |
10 | run: b
   | ^^^
  ::: t.yaml:1:1
   |
 1 | run: a
   | --- first given here
   = help: keep one of them

""",
    )


def test_a_long_line_is_cut_around_the_span(cli):
    _, _, stderr = cli("validate", "t.yaml", t=f"{{run: {'x' * 5000}, oops: 1, setup: {'y' * 5000}}}")
    line, marker = stderr.splitlines()[3:5]
    assert len(line) < 160
    assert line[marker.index("^") :].startswith("oops")


def test_json(cli):
    task = "name: a\nenvs: {N: 012, HF_TOKEN: x, UNSET: }\nresources: {infra: local, accelerators: 'T4:2'}"
    status, stdout, _ = cli(
        "validate", "./t.yaml", "v.yaml", "gone.yaml", "--format", "json", t=task, v="{name: v, type: local-dir}"
    )
    good, volume, gone = json.loads(stdout)["files"]
    assert status == 1
    assert (good["path"], good["ok"], good["kind"], volume["kind"], gone["ok"]) == (
        "./t.yaml",
        True,
        "task",
        "volume",
        False,
    )
    (summary,) = good["tasks"]
    assert (summary["name"], summary["num_nodes"], summary["priority"]) == ("a", 1, 500)
    assert summary["envs"] == {"N": "012", "HF_TOKEN": None, "UNSET": None}
    expected = {"cloud": "local", "region": None, "zone": None, "accelerators": {"T4": 2}, "use_spot": False}
    assert summary["candidates"][0].items() >= expected.items()
    expected = {"severity": "note", "code": "env-as-typed", "file": "./t.yaml", "line": 2, "column": 11}
    assert good["diagnostics"][0].items() >= expected.items()


def test_warnings_fail_only_when_strict(cli):
    assert cli("validate", "t.yaml", t="resources: {cloud: local}")[0] == 0
    assert cli("validate", "t.yaml", "--strict")[0] == 1


def test_github_annotations_keep_the_users_text_as_text(cli):
    Path("a,b.yaml").write_text('"x\\n::error::100%": 1')
    status, stdout, _ = cli("validate", "a,b.yaml", "--format", "github")
    assert (status, stdout.count("\n")) == (1, 1)
    assert stdout.startswith("::error file=a%2Cb.yaml,line=1,col=1,endLine=1,endColumn=19,title=unknown-key::")
    assert "::unknown key `x%0A::error::100%25`" in stdout


def test_override_flags(cli, monkeypatch):
    monkeypatch.setenv("MINE", "from-shell")
    flags = "-n b --infra local --gpus L4:2 --num-nodes 2 --use-spot --priority 7 --env A=x=y --env MINE --secret S=s"
    status, stdout, stderr = cli("validate", "t.yaml", "--format=json", *flags.split(), t="name: a\nenvs: {S: }")
    (task,) = json.loads(stdout)["files"][0]["tasks"]
    assert (status, task["name"], task["num_nodes"], task["priority"]) == (0, "b", 2, 7)
    assert task["envs"] == {"A": "x=y", "MINE": "from-shell", "S": None}
    assert task["candidates"][0].items() >= {"cloud": "local", "accelerators": {"L4": 2}, "use_spot": True}.items()
    assert stderr.count("\n") == 1
    assert "counts the other way" in stderr


def test_a_wrong_variable_flag(cli):
    assert cli("validate", "t.yaml", "--env", "NOT_EXPORTED", t="run: x")[0] == 1
    status, _, stderr = cli("validate", "t.yaml", "--secret", "c4nary-value")
    assert (status, "c4nary" in stderr) == (2, False)


def test_a_refusal_carries_its_diagnostics(cli):
    status, stdout, stderr = cli("validate", "t.yaml", "--config", "local.cpu=1", "--format", "json", t="run: x")
    failure = json.loads(stdout)
    assert (status, failure["error"]["code"]) == (1, "unknown-key")
    assert [found["origin"] for found in failure["diagnostics"]] == ["--config local.cpu"]
    assert "--> --config local.cpu" in stderr


def test_a_directory_and_a_project_file(cli):
    assert cli("validate", ".")[0] == 1
    Path(".skyiac.yaml").write_text("exclude: [b.yaml]")
    assert cli("validate", ".", ".skyiac.yaml", a="run: x", b="no: task")[:2] == (0, "a.yaml: ok\n.skyiac.yaml: ok\n")


def test_validate_reads_no_config_and_imports_no_pulumi(tmp_path):
    (tmp_path / ".skyiac.yaml").write_text("broken: [")
    (tmp_path / "t.yaml").write_text("workdir: ./missing")
    command = [sys.executable, "-X", "importtime", "-m", "skyiac", "validate", "t.yaml"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in result.stderr.splitlines()}
    assert "pydantic" in imported
    assert not imported & {"pulumi", "grpc", "jsonschema", "rich"}


def test_a_name_that_the_locale_cannot_spell(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    (tmp_path / "é.yaml").write_text("run: x")
    result = subprocess.run([sys.executable, "-m", "skyiac", "validate", "é.yaml"], cwd=tmp_path, capture_output=True)
    assert (result.returncode, result.stdout) == (0, b"\\xe9.yaml: ok\n")


def test_the_pre_commit_hook_runs_validate(cli):
    (hook,) = yaml.safe_load((Path(__file__).parents[2] / ".pre-commit-hooks.yaml").read_text())
    program, *arguments = hook["entry"].split()
    assert (program, cli(*arguments, "t.yaml", t="num_nodes: 0")[0]) == ("skyiac", 1)


def test_config_show_gives_each_value_its_layer(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("SKYIAC_USER_CONFIG", "user.yaml")
    Path(".skyiac.yaml").write_text("project: p\nstate: {backend: 'postgres://me:c4nary@db.example/state'}")
    files = {"user": "project: u\nlocal: {cpus: 1, memory: 8}", "t": "config: {local: {memory: 4}}"}
    status, stdout, _ = cli(
        "config", "show", "t.yaml", "--config", "docker.run_options=[-t]", "--format", "json", **files
    )
    assert status == 0
    assert [
        (value["key"], value["value"], value["layer"], value["line"]) for value in json.loads(stdout)["values"]
    ] == [
        ("docker.run_options", ["-t"], "--config", None),
        ("local.cpus", 1, "user", 2),
        ("local.memory", 4, "task", 1),
        ("project", "p", "project", 1),
        ("state.backend", "postgres://***@db.example/state", "project", 2),
    ]
    assert ["project", "p", "project", f"{tmp_path}/.skyiac.yaml:1"] in map(
        str.split, cli("config", "show")[1].splitlines()
    )


@pytest.mark.parametrize(("subject", "key"), [((), "resources"), (("volume",), "size"), (("config",), "policy")])
def test_schema(cli, subject, key):
    assert key in json.loads(cli("schema", *subject)[1])["properties"]
