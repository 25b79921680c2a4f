import pytest

from skyiac.compiler.overrides import Overrides
from skyiac.loader.directory import list_files
from skyiac.loader.tasks import load
from skyiac.loader.validation import validate
from tests.support.front import refusal

POOLS = "lab: {user: me, hosts: [gpu1]}", "lab: {user: me, hosts: [gpu1, gpu1]}", "duplicate-host"
CONFIG = "gcp: {project_id: p}", "gcp: {project_id: p}\nallowed_clouds: 5", "wrong-type"
FILES = [
    (".sky.yaml", "config", *CONFIG),
    ("sky", "config", *CONFIG),
    ("user", "config", "admin_policy: a.B", "projct: a", "unknown-key"),
    ("team.yaml", "config", *CONFIG),
    ("ssh_node_pools.yaml", "pools", POOLS[0], "lab: {user: me}", "missing-key"),
    ("machines.yaml", "pools", *POOLS),
    ("prod.env", "env", "A=1", "A='1", "env-file-syntax"),
    ("policy.schema.json", "schema", '{"type": "object"}', '{"type": 5}', "policy-invalid"),
    ("rules.json", "schema", '{"properties": {}}', '{"properties": 5}', "policy-invalid"),
]


def checked(path):
    return [(each.kind, [found.code for found in each.diagnostics]) for each in validate([str(path)], Overrides())]


@pytest.mark.parametrize(("name", "kind", "good", "bad", "code"), FILES)
def test_a_file_is_checked_as_what_it_is_and_never_deployed(write, name, kind, good, bad, code):
    assert checked(write(name, bad)) == [(kind, [code])]
    assert checked(write(name, good)) == [(kind, [])]
    assert [error.code for error in refusal(load, write(name, good))] == ["not-a-task"]


@pytest.mark.parametrize("text", ["run: go\nkubernetes: {}", "rnu: go"])
def test_a_faulty_task_is_still_a_task(write, text):
    assert checked(write("config.yaml", text)) == [("task", ["unknown-key"])]


def test_a_directorys_pools_are_checked_and_not_deployed(write):
    write("infra/ssh_node_pools.yaml", POOLS[0])
    write("infra/task.yaml", "run: go")
    assert checked("infra") == [("pools", []), ("task", [])]
    assert list_files("infra") == ["infra/task.yaml"]
