from dataclasses import replace

import pytest

from skyiac.compiler.diagnostics import InvalidInputError
from skyiac.compiler.lowering import compile_cluster
from skyiac.compiler.placement import World
from skyiac.loader.tasks import load
from skyiac.targets.local.compile import LocalFacts

MACHINE = LocalFacts(cpus=8, memory_gib=32, accelerators={"H100": 4})


@pytest.fixture
def compiled(tmp_path):
    def compile_text(text, facts=MACHINE, **world):
        (tmp_path / "t.yaml").write_text(text)
        return compile_cluster(load("t.yaml", cwd=tmp_path), "c", World(facts={"local": facts}, **world))

    return compile_text


def test_the_plan_depends_on_neither_layout_nor_hardware(compiled):
    one = compiled("resources: {infra: local, cpus: 2+}\nenvs: {A: x, B: y}\nrun: go\n")
    other = compiled(
        "# hi\nrun: go\nenvs:\n  B: y\n  A: x\nresources:\n  cpus: 2+\n  infra: local\n", replace(MACHINE, cpus=64)
    )

    assert one.plan.canonical() == other.plan.canonical()
    assert (one.origins["run"].line, other.origins["run"].line) == (3, 2)
    assert (one.plan.jobs[0].cpus, one.plan.cost.hourly) == (2, 0)


def test_a_secret_is_in_the_plan_by_name_only(compiled):
    plan = compiled("run: go\nsecrets: {A: first-canary}\nenvs: {HF_TOKEN: second-canary}\n").plan
    assert plan.secrets == ("A", "HF_TOKEN")
    assert "canary" not in plan.canonical()


def test_the_first_candidate_that_fits_wins_and_the_rest_are_runners_up(compiled):
    plan = compiled("resources:\n  infra: local\n  accelerators: [A100:1, h100:2, H100:1]\nrun: go\n").plan
    assert plan.placement.accelerators == {"H100": 2}
    assert [offer.placement.accelerators for offer in plan.runners_up] == [{"H100": 1}]


def test_running_here_unasked_and_keys_without_effect_are_told(compiled):
    found = compiled("resources:\n  disk_tier: high\n  ports: 80\n").diagnostics
    assert sorted(each.code for each in found) == ["ignored-key", "runs-locally"]


def test_a_host_path_is_refused_where_it_cannot_be_mounted(compiled):
    with pytest.raises(InvalidInputError, match="`host_path` cannot be mounted on local"):
        compiled("volumes: {~/data: {host_path: /data}}")


def test_an_absolute_path_needs_bubblewrap(compiled):
    text, digests = "file_mounts:\n  /data: a\n  /data/b: b\n", {"/data": "x", "/data/b": "y"}
    assert [link["path"] for link in compiled(text, digests=digests).plan.infrastructure["links"]] == ["/data"]

    with pytest.raises(InvalidInputError, match=r"(?s)t.yaml:2.*not installed.*write `~/data`"):
        compiled(text, replace(MACHINE, bubblewrap_problem="it is not installed"), digests=digests)


def test_a_pipeline_gets_the_largest_cluster_and_each_task_its_own_share(compiled):
    plan = compiled(
        "name: p\n---\nresources: {cpus: 4}\nnum_nodes: 2\nrun: a\n---\nresources: {gpus: 'H100:2'}\nrun: b\n"
    ).plan
    assert (plan.placement.num_nodes, plan.placement.accelerators) == (2, {"H100": 2})
    assert [(job.num_nodes, job.cpus, job.accelerator) for job in plan.jobs] == [(2, 4, None), (1, None, "H100")]
