import os

import pytest

from skyiac.compiler.diagnostics import InvalidInputError
from skyiac.compiler.overrides import Overrides
from skyiac.loader.directory import list_files
from skyiac.loader.tasks import load
from skyiac.loader.validation import validate
from tests.support.files import write_files


@pytest.fixture
def repository(tmp_path):
    (tmp_path / "repo/.git").mkdir(parents=True)
    return tmp_path / "repo"


@pytest.fixture
def loaded(repository):
    def load_among(files, **flags):
        write_files(repository, files)
        return load("infra/t.yaml", Overrides(**flags), cwd=repository)

    return load_among


def first_error(loaded, files):
    with pytest.raises(InvalidInputError) as refused:
        loaded(files)
    return next(each for each in refused.value.diagnostics if each.severity == "error")


def test_later_files_go_over_earlier_ones_and_each_value_keeps_its_place(loaded):
    (task,) = loaded(
        {
            "a.yaml": "name: a\nenvs: {A: a, B: a, C: a}\nrun: a\nsetup: a\n",
            "shared/b.yaml": "extends: ../a.yaml\nenvs: {B: b, C: b}\n",
            "infra/c.yaml": "num_nodes: 2\n",
            "infra/t.yaml": "extends: [../shared/b.yaml, c.yaml]\nenvs: {C: t}\nsetup: null\n",
        }
    ).tasks

    assert (task.name, task.envs, task.run, task.setup) == (None, {"A": "a", "B": "b", "C": "t"}, "a", None)
    places = [task.span(*path)[:2] for path in (["run"], ["envs", "B"], ["num_nodes"], [])]
    assert places == [("a.yaml", 3), ("shared/b.yaml", 2), ("infra/c.yaml", 1), ("infra/t.yaml", 1)]


@pytest.mark.parametrize(
    ("base", "own", "candidates"),
    [
        ("{accelerators: {L4: 1}}", "{accelerators: {H100: 8}}", [(None, "H100")]),
        ("{accelerators: L4, infra: gcp}", "{accelerators: null}", [("gcp", None)]),
        ("{cloud: gcp, region: us-west1}", "{infra: aws}", [("aws", None)]),
        ("{infra: gcp/us-west1}", "{cloud: aws}", [("aws", None)]),
        (
            "{any_of: [{infra: gcp, accelerators: L4}, {infra: aws}]}",
            "{accelerators: T4}",
            [("gcp", "T4"), ("aws", "T4")],
        ),
        ("{any_of: [{infra: gcp}]}", "{ordered: [{infra: aws}]}", [("aws", None)]),
    ],
)
def test_resources_that_are_named_again_are_replaced_in_any_spelling(loaded, base, own, candidates):
    (task,) = loaded({"b.yaml": f"resources: {base}", "infra/t.yaml": f"extends: ../b.yaml\nresources: {own}"}).tasks
    assert [(each.cloud, each.accelerators and each.accelerators.name) for each in task.candidates] == candidates


def test_a_mount_is_replaced_whole_or_removed(loaded):
    base = "volumes: {/a: {size: 1Gi}, /b: b, /c: c}"
    (task,) = loaded({"b.yaml": base, "infra/t.yaml": "extends: ../b.yaml\nvolumes: {/a: {name: a}, /b: null}"}).tasks
    assert [(each.path, each.name) for each in task.volumes] == [("/a", "a"), ("/c", "c")]


def test_an_error_points_into_the_base_whose_secrets_stay_masked(loaded):
    base = "{envs: {PLAIN: hunter22}, num_nodes: many}"
    error = first_error(loaded, {"b.yaml": base, "infra/t.yaml": "extends: ../b.yaml\nsecrets: {PLAIN: null}\n"})
    assert (error.span.file, "hunter22" in error.span.source.shown_line(1)) == ("b.yaml", False)


@pytest.mark.parametrize(
    ("named", "code"),
    [
        ("t.yaml", "extends-cycle"),
        ("back.yaml", "extends-cycle"),
        ("../../outside.yaml", "outside-repository"),
        ("link.yaml", "outside-repository"),
        ("../.git/config", "invalid-path"),
        ("absent.yaml", "file-not-found"),
        ("two.yaml", "wrong-type"),
        ("{a: b}", "wrong-type"),
    ],
)
def test_what_cannot_be_extended_is_an_error_at_its_line(loaded, repository, named, code):
    write_files(
        repository,
        {"../outside.yaml": "run: a", "infra/back.yaml": "extends: t.yaml", "infra/two.yaml": "a: 1\n---\nb: 1"},
    )
    os.symlink("../../outside.yaml", repository / "infra/link.yaml")
    error = first_error(loaded, {"infra/t.yaml": f"extends: {named}\n"})
    assert (error.code, error.span.line) == (code, 1)


def test_files_that_are_reached_by_many_ways_are_read_once(loaded):
    files = {f"infra/{at}.yaml": f"extends: [{at + 1}.yaml, {at + 1}.yaml]" for at in range(60)}
    assert loaded(files | {"infra/60.yaml": "run: a", "infra/t.yaml": "extends: 0.yaml"}).tasks[0].run == "a"


def test_a_base_with_no_name_is_no_task_of_its_directory(repository):
    files = {"base.yaml": "size: 1Gi", "v.yaml": "extends: base.yaml\nname: v\ntype: local-dir\ninfra: local"}
    write_files(repository, files | {"small.yaml": "name: small", "big.yaml": "extends: small.yaml"})

    assert list_files(".", cwd=repository) == ["big.yaml", "small.yaml", "v.yaml"]
    assert all(verdict.is_ok() for verdict in validate(["."], Overrides(), cwd=repository))


def test_a_directorys_secret_reaches_the_task_whose_base_names_it(repository):
    write_files(repository, {"b.yaml": "secrets: {A: null}", "t.yaml": "extends: b.yaml # Not B."})
    given = Overrides(secrets={"A": "1", "B": "2"})
    assert load("t.yaml", given, cwd=repository, shares_secrets=True).secrets == {"A": "1"}


def test_a_fixed_size_and_a_range_replace_each_other(loaded):
    base = "run: a\nresources: {ports: 80}\nservice: {readiness_probe: /, replica_policy: {min_replicas: 2}}"
    (task,) = loaded({"b.yaml": base, "infra/t.yaml": "extends: ../b.yaml\nservice: {replicas: 1}"}).tasks
    assert list(task.node.at("service").entries) == ["readiness_probe", "replicas"]
