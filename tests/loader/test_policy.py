import json
import sys
from textwrap import dedent, indent

import pytest

from skyiac.compiler.overrides import Overrides
from skyiac.compiler.policy import check_plan
from skyiac.loader.config import load_config
from skyiac.loader.tasks import load, load_data
from tests.support.front import refusal

TASK = "name: train\nenvs: {HF_TOKEN: c4nary}\nresources:\n  gpus: [t4, h100:8]\nrun: x\n"


@pytest.fixture
def policy(write, tmp_path, monkeypatch):
    """Sets a policy, given the body of its method."""
    monkeypatch.syspath_prepend(tmp_path)
    write("task.yaml", TASK)

    def policy(body, layer="user"):
        method = "def validate_and_mutate(self, request):\n" + indent(dedent(body), "    ")
        (tmp_path / f"rules_{layer}.py").write_text("class Rules:\n" + indent(method, "    "))
        write(layer, f"admin_policy: rules_{layer}.Rules\npolicy: {{max_hourly_cost: 5}}")

    yield policy
    for layer in ("user", "site"):
        sys.modules.pop(f"rules_{layer}", None)


def test_a_policy_changes_the_task_and_config_and_each_change_is_recorded(policy):
    policy("""
        request.task["resources"]["use_spot"] = True
        request.task["secrets"]["AUDIT"] = "adm1n"
        del request.task["name"]
        request.config["gcp"] = {"labels": {"command": request.command}}
    """)
    result = load("task.yaml", command="preview")
    (task,) = result.tasks
    assert [candidate.use_spot for candidate in task.candidates] == [True, True]
    assert (result.config.gcp.labels, task.name) == ({"command": "preview"}, None)
    assert result.secrets == {"AUDIT": "adm1n", "HF_TOKEN": "c4nary"}
    assert {change.path: (change.before, change.after) for change in result.policy_changes} == {
        "name": ("train", None),
        "resources.use_spot": (None, True),
        "secrets.AUDIT": (None, "***"),
        "config.gcp.labels.command": (None, "preview"),
    }
    assert (str(task.span("resources", "use_spot")), task.span("run").line) == ("policy rules_user.Rules", 5)
    assert load_config().gcp.labels == {}


def test_a_policy_sees_flags_and_one_spelling_but_no_secret(policy):
    policy("raise RuntimeError(repr(request))")
    (error,) = refusal(load, "task.yaml", Overrides(num_nodes=3))
    assert (error.code, error.span.origin, error.span.line) == ("policy-rejected", "user config", 1)
    assert "'num_nodes': 3" in error.message
    assert "{'H100': 8}" in error.message
    assert "c4nary" not in error.message


def test_a_rejection_points_at_the_key(policy):
    policy('request.reject("no H100s", key="resources.accelerators", hint="ask first")')
    (error,) = refusal(load, "task.yaml")
    assert (error.span.file, error.span.line, error.hint) == ("task.yaml", 4, "ask first")
    assert error.related[0].span.origin == "user config"


@pytest.mark.parametrize("data", [{"run": "x"}, {"name": "v", "type": "local-dir"}])
@pytest.mark.parametrize("command", ["up", "exec"])
def test_every_way_in_meets_the_policy(policy, data, command):
    policy('request.reject(request.volume.get("type") or request.task["run"])')
    (error,) = refusal(load_data, data, command=command)
    assert error.message.endswith(data.get("type") or "x")


def test_each_task_of_a_pipeline_meets_it(policy, write):
    policy('request.task["num_nodes"] = 2')
    result = load(write("two.yaml", "run: a\n---\nrun: b\nnum_nodes: 2\n---\nrun: c"))
    assert [change.path for change in result.policy_changes] == ["tasks[0].num_nodes", "tasks[2].num_nodes"]


def test_a_policy_can_mend_what_could_not_be_deployed(policy):
    policy('request.task["resources"]["infra"] = "local"\nrequest.task["envs"]["TEAM"] = "ml"')
    (task,) = load_data({"resources": {"infra": "aws"}, "envs": {"TEAM": None}}).tasks
    assert (task.candidates[0].cloud, task.envs) == ("local", {"TEAM": "ml"})


def test_the_sites_policy_has_the_last_word(policy):
    policy('request.task["num_nodes"] = 1', "site")
    policy('request.task["num_nodes"] = 9\ndel request.config["policy"]', "user")
    result = load("task.yaml")
    assert (result.tasks[0].num_nodes, result.config.policy.max_hourly_cost) == (1, 5)


@pytest.mark.parametrize(
    ("body", "code", "origin"),
    [
        ('request.task["num_nodes"] = 0', "invalid-value", "policy rules_user.Rules"),
        ('request.config["local"] = {"cpu": 1}', "unknown-key", "policy rules_user.Rules"),
        ('request.config["state"] = {"backend": "file:///x"}', "policy-invalid", "user config"),
        ('request.task["config"] = {"local": {"cpus": 1}}', "policy-invalid", "user config"),
        ('request.task["run"] = object()', "policy-rejected", "user config"),
        ('request.task["no"]["such"]', "policy-rejected", "user config"),
        ("raise SystemExit(0)", "policy-rejected", "user config"),
        ("return 5", "policy-rejected", "user config"),
        ("not python", "policy-rejected", "user config"),
        ("def", "policy-invalid", "user config"),
    ],
)
def test_a_broken_policy_refuses(policy, body, code, origin):
    policy(body)
    assert [(error.code, error.span.origin) for error in refusal(load, "task.yaml")] == [(code, origin)]


@pytest.mark.parametrize("name", ["no_such_module.Rules", "json.JSONDecoder", "Rules", "https://example.com/policy"])
def test_a_policy_that_cannot_be_loaded_refuses(write, name):
    write("site", f"admin_policy: {name}")
    assert [error.code for error in refusal(load_data, {})] == ["policy-invalid"]


def test_the_cost_limit(write):
    write(".skyiac.yaml", "policy:\n  max_hourly_cost: 0.3")
    result = load(write("task.yaml", TASK))
    assert check_plan({}, 0.1 + 0.2, result.config) == []
    (error,) = check_plan({}, 0.31, result.config, result.tasks[0])
    assert (error.code, error.span.line, error.related[0].span.line) == ("policy-cost", 4, 2)
    assert [(d.severity, d.code) for d in check_plan({}, None, result.config)] == [("warning", "policy-cost-unknown")]


def test_every_layers_schema_holds(write):
    nodes = {"properties": {"placement": {"properties": {"num_nodes": {"maximum": 2, "description": "Ask first."}}}}}
    write("site", "policy: {schema: nodes.json}").with_name("nodes.json").write_text(json.dumps(nodes))
    write(".skyiac.yaml", "policy: {schema: rules/owner.json}")
    write("rules/owner.json", json.dumps({"required": ["owner"]}))
    result = load(write("task.yaml", "run: x\nnum_nodes: 3"))
    assert check_plan({"owner": "me", "placement": {"num_nodes": 2}}, 0, result.config) == []
    size, owner = check_plan({"placement": {"num_nodes": 3}}, 0, result.config, result.tasks[0])
    assert size.message == "`placement.num_nodes` of the plan (`3`) must be at most 2, by nodes.json"
    assert (size.span.line, size.hint, size.related[0].span.origin) == (2, "Ask first.", "site config")
    assert (owner.code, owner.span.origin) == ("policy-schema", "project config")


@pytest.mark.parametrize("schema", ['{"type": 5}', '{"$ref": "file:///etc/hostname"}', '{"$ref": "#"}', "5", "null"])
def test_a_broken_schema_refuses(write, schema):
    write(".skyiac.yaml", "policy: {schema: s.json}")
    write("s.json", schema)
    assert [(d.severity, d.code) for d in check_plan({}, 0, load_config())] == [("error", "policy-invalid")]


@pytest.mark.parametrize("name", ["missing.json", "broken.json", "../outside.json", "link.json"])
def test_a_projects_schema_must_be_json_inside_the_project(write, name):
    write("broken.json", "{")
    write(".skyiac.yaml", f"policy: {{schema: {name}}}").with_name("link.json").symlink_to(
        write("../outside.json", "{}")
    )
    assert [(error.code, error.span.line) for error in refusal(load_config)] == [("policy-invalid", 1)]
