import pytest
import yaml
from jsonschema import Draft202012Validator

from skyiac.compiler.schemas import file_schema


@pytest.mark.parametrize("name", ["task", "volume", "config"])
def test_a_schema_is_valid_and_describes_every_key(name):
    schema = file_schema(name)
    Draft202012Validator.check_schema(schema)
    for model in (schema, *schema["$defs"].values()):
        assert [key for key, described in model["properties"].items() if not described.get("description")] == []


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("task", "resources: {acelerators: T4}"),
        ("task", "resources: {memory: 16G}"),
        ("task", "resources: {ports: 70000}"),
        ("task", "resources: {volumes: [{name: d}]}"),
        ("task", "resources: {volumes: [{path: /d, attach_mode: readonly}]}"),
        ("task", "num_nodes: 0"),
        ("task", "job: {priority: 1001}"),
        ("task", "run: [a]"),
        ("task", "file_mounts: {/a: {name: a, mode: MOUNTED}}"),
        ("task", "config: {kubernetes: {provision_timeout: soon}}"),
        ("volume", "{name: v}"),
        ("volume", "{name: v, type: disk}"),
        ("config", "policy: {max_hourly_cost: lots}"),
        ("config", "state: {backnd: x}"),
    ],
)
def test_a_schema_refuses_common_mistakes(name, text):
    assert not Draft202012Validator(file_schema(name)).is_valid(yaml.safe_load(text))
