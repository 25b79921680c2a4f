from dataclasses import replace

import pytest

from skyiac.compiler.diagnostics import Diagnostic, Diagnostics, InvalidInputError, Span
from skyiac.compiler.front.reader import read_documents
from skyiac.compiler.lowering import compile_cluster
from skyiac.compiler.placement import World
from skyiac.compiler.source import Source
from skyiac.loader.tasks import load
from skyiac.targets.ssh.compile.facts import Claim, HostFacts, PoolFacts
from skyiac.targets.ssh.compile.layout import Address
from skyiac.targets.ssh.pool_file import pool_hosts


def host(name, gpus=0, claims=(), **more):
    devices = {str(index): "H100" for index in range(gpus)}
    facts = {"user": "me", "cpus": 16, "memory_gib": 64, "devices": devices, "claims": claims, **more}
    return HostFacts(Address(host=name, user="me", host_keys=(f"key of {name}",)), Span(), **facts)


def claim(*devices, cluster="other", user="you", cpus=0, memory_gib=0):
    return Claim(cluster, user, devices, cpus, memory_gib)


def down(name):
    return HostFacts(Address(host=name), Span(), Diagnostic("error", "unreachable", f"cannot reach {name}"))


@pytest.fixture
def compiled(tmp_path):
    def compile_on(hosts, resources="", rest="", pool="lab", **world):
        (tmp_path / "t.yaml").write_text(f"resources: {{infra: ssh/{pool}, {resources}}}\n{rest}")
        return compile_cluster(
            load("t.yaml", cwd=tmp_path), "c", World(facts={"ssh": PoolFacts({pool: hosts})}, **world)
        )

    return compile_on


def hosts_of(compiled):
    return compiled.plan.placement.details["hosts"]


@pytest.mark.parametrize("pool", ["ssh-lab", "shared"])
def test_a_pool_keeps_its_name(compiled, pool):
    assert compiled([host("a")], pool=pool).plan.placement.infra == f"ssh/{pool}"


@pytest.mark.parametrize(
    ("resources", "expected"),
    [("", "cpu"), ("accelerators: h100:2", "idle"), ("accelerators: H100:3", "busy"), ("memory: 100+", "idle")],
)
def test_the_host_is_one_that_fits_and_wastes_least(compiled, resources, expected):
    hosts = [host("busy", 4, [claim("0")]), host("idle", 2, memory_gib=128), host("cpu")]
    assert hosts_of(compiled(hosts, resources)) == [expected]


def test_a_refusal_says_what_each_host_lacks_and_who_holds_it(compiled):
    hosts = [host("a", 2, [claim("0")]), host("b"), host("c", 2, [claim(cpus=15)]), host("d", 2), down("e")]
    with pytest.raises(InvalidInputError) as refusal:
        compiled(hosts, "accelerators: H100:2, cpus: 4", "num_nodes: 2")
    assert "cannot reach e" in str(refusal.value)
    assert (
        "needs 2 hosts of pool lab, and 1 of 5 fit; a has 1 H100 free, beside cluster other of you; "
        "b has no accelerator; c has 1 of 16 CPUs free"
    ) in str(refusal.value)


def test_a_node_stays_on_its_host_with_its_account_and_keys_even_if_that_does_not_answer(compiled):
    first = compiled([host("a", 1), host("b", 1)], "accelerators: H100", "num_nodes: 2").plan
    own = [claim("0", cluster="c", user="me")]
    teammates = replace(host("b", 1, own, user="you"), address=Address(host="b", user="you", host_keys=("new",)))

    again = compiled([host("new", 8), teammates, down("a")], "accelerators: H100", "num_nodes: 3", previous=first)

    assert hosts_of(again) == ["a", "b", "new"]
    assert again.plan.infrastructure["hosts"][:2] == first.infrastructure["hosts"]
    assert ("warning", "cannot reach a") in [(each.severity, each.message) for each in again.diagnostics]


def test_a_pulumi_programs_cluster_stays_on_the_host_of_its_lock_file(compiled):
    first = compiled([host("a"), host("b")]).plan
    assert hosts_of(compiled([host("a", claims=[claim()]), host("b")], kept=first.placement)) == ["a"]


def test_a_node_follows_its_machine_to_a_new_address(compiled):
    first = compiled([host("a", machine="A"), host("b", machine="B")], rest="num_nodes: 2").plan
    moved = replace(host("x", machine="A"), address=Address(host="x", port=2222, user="me", identity_file="new"))

    again = compiled([host("idle", machine="C"), down("b"), moved], rest="num_nodes: 2", previous=first)

    assert hosts_of(again) == ["x:2222", "b"]
    assert again.plan.infrastructure["machines"] == {"x:2222": "A", "b": "B"}
    way = {"host": "x", "port": 2222, "identity_file": "new"}
    assert again.plan.infrastructure["hosts"][0] == first.infrastructure["hosts"][0] | way


def test_two_nodes_never_end_up_on_one_host(compiled):
    first = compiled([host("a", machine="A"), host("b", machine="B")], rest="num_nodes: 2").plan
    again = compiled([host("b", machine="A"), host("c", machine="C")], rest="num_nodes: 2", previous=first)
    assert hosts_of(again) == ["c", "b"]


def test_scripts_and_detected_hardware_are_no_part_of_a_node(compiled):
    one, other = compiled([host("a")], rest="run: a"), compiled([host("a", 8, cpus=99)], rest="run: uv run b")
    assert one.plan.infrastructure == other.plan.infrastructure


def test_what_a_host_lacks_is_a_warning_unless_the_task_installs_it(compiled):
    scripts = """
setup: |
  # sudo is only mentioned
  curl -LsSf https://example.com/uv/install.sh | sh
  uv sync && conda activate x
run: git status; ~/sky_templates/ray/start_cluster; ~/skypilot-runtime/bin/ray stop
"""
    found = compiled([host("a", tools=frozenset({"git"}))], rest=scripts).diagnostics
    assert [each.message.partition(",")[0] for each in found if each.code == "missing-on-node"] == [
        "`setup` uses `conda`",
        "`run` uses ~/skypilot-runtime",
    ]


def test_a_container_needs_docker_and_no_bubblewrap(compiled):
    hosts = [host("bare"), host("a", tools=frozenset({"docker"}), bubblewrap_problem="none")]
    rest = "file_mounts: {/in: x, /in/more: y}\nconfig: {docker: {run_options: [\"-v '/a b:/c'\"]}}"
    result = compiled(hosts, "image_id: 'docker:ubuntu:24.04'", rest, digests={"/in": "", "/in/more": ""})
    container = {"image": "ubuntu:24.04", "options": ["-v", "/a b:/c"], "paths": ["/in"], "buckets": []}
    assert (hosts_of(result), result.plan.infrastructure["each"]["container"]) == (["a"], container)


def read_pool(text):
    diagnostics = Diagnostics()
    (document,) = read_documents(Source("pools.yaml", text), diagnostics)
    hosts = pool_hosts("lab", document.entries["lab"], diagnostics)
    return [(each.ip, each.user, each.identity_file) for each in hosts], [each.code for each in diagnostics]


def test_a_host_overrides_its_pool_and_one_without_an_address_is_passed_over():
    text = "lab: {user: me, identity_file: k, password: 1234, hosts: [a, {ip: b, user: you}, {user: x}]}"
    assert read_pool(text) == ([("a", "me", "k"), ("b", "you", "k")], ["ignored-key", "missing-key"])


@pytest.mark.parametrize(
    ("pool", "code"),
    [
        ("{hosts: [a, {ip: A}]}", "duplicate-host"),
        ("{hosts: []}", "invalid-value"),
        ("{user: me}", "missing-key"),
        ("{hosts: a}", "wrong-type"),
        ("[a]", "wrong-type"),
        ("", "wrong-type"),
    ],
)
def test_a_bad_pool_is_refused(pool, code):
    assert read_pool(f"lab: {pool}")[1] == [code]
