import pytest

from skyiac.compiler.diagnostics import InvalidInputError
from skyiac.compiler.environments import qualify
from skyiac.compiler.overrides import Overrides
from skyiac.loader.tasks import load
from tests.support.files import write_files

CONFIG = """
policy: {max_hourly_cost: 40}
environments:
  dev:
  prod:
    policy: {max_hourly_cost: 30}
    kubernetes: {namespace: prod}
    tasks:
      "train*": {num_nodes: 2, envs: {A: prod}}
      eval: {num_nodes: 3}
    volumes:
      data: {size: 2Gi}
"""


@pytest.fixture
def loaded(tmp_path):
    def load_text(text, environment="prod", config=CONFIG, **flags):
        write_files(tmp_path, {".skyiac.yaml": config, "train.yaml": text})
        return load("train.yaml", Overrides(environment=environment, **flags), cwd=tmp_path)

    return load_text


@pytest.mark.parametrize(
    ("name", "environment", "full"),
    [
        ("a", None, "a"),
        ("a", "default", "a"),
        ("a*", "prod", "prod--a*"),
        ("prod--a", "prod", "prod--a"),
        ("default--a", "prod", "a"),
    ],
)
def test_full_names(name, environment, full):
    assert qualify(name, environment) == full


def test_its_keys_go_over_the_file_and_under_the_flags(loaded):
    found = loaded("num_nodes: 1\nenvs: {A: a, B: b}\n")
    (task,) = found.tasks

    assert (found.name, task.num_nodes, task.envs) == ("prod--train", 2, {"A": "prod", "B": "b"})
    assert (task.span("num_nodes").line, task.span().file) == (9, "train.yaml")
    assert (found.config.policy.max_hourly_cost, found.config.kubernetes.namespace) == (30, "prod")
    assert loaded("run: a", num_nodes=5).tasks[0].num_nodes == 5


@pytest.mark.parametrize("environment", [None, "default", "dev"])
def test_the_others_are_untouched(loaded, environment):
    found = loaded("run: a", environment)
    assert (found.name, found.tasks[0].num_nodes, found.config.policy.max_hourly_cost) == (
        qualify("train", environment),
        1,
        40,
    )


def test_a_task_of_a_pipeline_matches_by_its_own_name(loaded):
    found = loaded("name: flow\n---\nname: prepare\nrun: a\n---\nname: eval\nrun: b\n")
    assert [(task.name, task.num_nodes) for task in found.tasks] == [("prepare", 1), ("eval", 3)]


def test_storage_is_its_own_unless_the_name_or_a_url_says_otherwise(loaded):
    (task,) = loaded(
        """
resources: {infra: gcp/us-west1, volumes: [{name: disk, path: /disk}]}
volumes: {/a: data, /b: default--sets, /c: dev--data}
file_mounts: {/d: {name: made}, /e: {source: "gs://theirs"}}
"""
    ).tasks

    assert [each.name for each in task.volumes] == ["prod--data", "sets", "dev--data"]
    assert [each.name for each in (*task.buckets, *task.candidates[0].disks)] == ["prod--made", "theirs", "prod--disk"]
    volume = loaded("{name: data, type: local-dir, infra: local, renamed_from: old}").volume
    assert (volume.name, volume.renamed_from, volume.size) == ("prod--data", "prod--old", 2)


def test_it_cannot_loosen_the_policy_or_run_code(loaded):
    found = loaded("run: a", config=CONFIG.replace("30}", "50}\n    admin_policy: a.B"))
    assert (found.config.policy.max_hourly_cost, found.config.admin_policy) == (40, None)
    assert {each.code for each in found.diagnostics} == {"policy-loosened", "untrusted-setting"}


@pytest.mark.parametrize(
    ("section", "code"),
    [
        ("{prd: {}}", "unknown-environment"),
        ("{prod: {state: {backend: x}}}", "not-in-environment"),
        ("{prod: {tasks: {a: {name: b}}}}", "not-in-environment"),
        ("{prod: {tasks: [a]}}", "wrong-type"),
        ("{prod: {polcy: {}}}", "unknown-key"),
        ("{prod: {tasks: {other: {num_node: 2}}}}", "unknown-key"),
        ("{prod: {}, A.b: {}}", "invalid-value"),
        ("{prod: 3}", "invalid-value"),
    ],
)
def test_mistakes(loaded, section, code):
    with pytest.raises(InvalidInputError) as refused:
        loaded("run: a", config=f"environments: {section}")
    assert refused.value.code == code
