import pytest

from skyiac.compiler.diagnostics import InvalidInputError
from skyiac.loader.tasks import load
from skyiac.targets.slurm.compile.facts import minutes_of
from skyiac.targets.slurm.compile.gpus import accelerator_on, is_match
from tests.support.slurm import compile_on, node, site


@pytest.fixture
def compiled(tmp_path):
    def compile_text(resources="", rest="", *sites, config="", infra="slurm/lab", **world):
        (tmp_path / ".skyiac.yaml").write_text(f"slurm: {{{config}}}")
        (tmp_path / "t.yaml").write_text(f"resources: {{infra: {infra}, {resources}}}\n{rest}")
        return compile_on(load("t.yaml", cwd=tmp_path), *sites, **world)

    return compile_text


def directives(result):
    lines = (line.removeprefix("#SBATCH --") for line in result.plan.infrastructure["script"].splitlines()[1:])
    return dict(line.partition("=")[::2] for line in iter(lines.__next__, ""))


def refusal(compile_text, *arguments, **options):
    with pytest.raises(InvalidInputError) as refused:
        compile_text(*arguments, **options)
    return "\n".join(f"{each.message}; {each.hint}" for each in refused.value.diagnostics)


@pytest.mark.parametrize(
    ("text", "minutes"),
    [("90", 90), ("1:30", 2), ("1:00:01", 61), ("2-0", 2880), ("1-2:03", 1563), ("0:01:00", 1), ("UNLIMITED", None)],
)
def test_times_are_read_as_slurm_reads_them(text, minutes):
    assert minutes_of(text) == minutes


@pytest.mark.parametrize(
    ("wanted", "name", "is_same"),
    [
        ("H100", "nvidia_h100_80gb_hbm3", True),
        ("A100-80GB", "a100-sxm4-80gb", True),
        ("A100-80GB", "a100", False),
        ("A100", "nvidia_a100_3g.20gb", False),
        ("a100_3g.20gb", "a100_3g.20gb", True),
        ("L4", "l40s", False),
        ("A10", "a100", False),
        ("H200", "gh200", False),
        ("RTX4090", "geforce_rtx_4090", True),
        ("A6000", "rtxa6000", True),
        ("RTXA6000", "a6000", True),
    ],
)
def test_a_gpu_is_matched_to_the_sites_name_for_it(wanted, name, is_same):
    assert is_match(wanted, name) == is_same


@pytest.mark.parametrize(
    ("row", "free"),
    [
        (node("gpu:a100_80gb:4(S:0-1),shard:8", used="gpu:a100_80gb:3(IDX:0,2-3),shard:0"), {"A100-80GB": 1}),
        (node("gpu:8", features="ib,v100", used="gpu:(null):2(IDX:0-1)"), {"V100": 6}),
        (node("gpu:t4:1,gpu:odd:2", state="drained"), {"T4": 0, "odd": 0}),
        (node("(null)"), {}),
    ],
)
def test_free_gpus_are_counted_by_their_usual_names(row, free):
    (found,) = site(partitions={"p": [row]}).partitions[0].nodes
    assert {accelerator_on(found, kind): count for kind, count in found.free_gpus.items()} == free


@pytest.mark.parametrize(
    ("resources", "expected"),
    [
        ("", ("2", "8192M", None)),
        ("accelerators: H100:2", ("8", "32768M", "gpu:nvidia_h100_80gb_hbm3:2")),
        ("accelerators: H100:0.5, cpus: 1.5, memory: 2", ("2", "2048M", "gpu:nvidia_h100_80gb_hbm3:1")),
        ("cpus: 16+, memory: 6x", ("16", "98304M", None)),
    ],
)
def test_each_node_asks_for_what_the_task_does(compiled, resources, expected):
    assert tuple(map(directives(compiled(resources)).get, ("cpus-per-task", "mem", "gres"))) == expected


def test_defaults_take_no_more_than_the_gpus_share_of_a_node(compiled):
    small = site(partitions={"p": [node("gpu:t4:4", cpus=8, memory=16000)]})
    assert directives(compiled("accelerators: T4", "", small)).items() >= {"cpus-per-task": "2", "mem": "4000M"}.items()


def test_memory_is_not_asked_for_twice_or_where_it_is_not_scheduled(compiled):
    assert "mem" not in directives(compiled(config="sbatch_options: {mem_per_cpu: 2G}"))
    assert "mem" not in directives(compiled("memory: 8", "", site(partitions={"p": [node(memory=1)]})))


def test_an_exact_gres_type_wins_and_then_the_commonest(compiled):
    loose = [node("gpu:h100_pcie:2"), node("gpu:h100_sxm:8"), node("gpu:h100_sxm:8")]
    for rows, gres in ((loose, "gpu:h100_sxm:1"), ([*loose, node("gpu:h100:1")], "gpu:h100:1")):
        assert directives(compiled("accelerators: H100", "", site(partitions={"p": rows})))["gres"] == gres


def test_gpus_without_a_type_are_found_by_feature_or_by_the_config(compiled):
    untyped = site(partitions={"a": [node("gpu:4", features="v100")], "b": [node("gpu:4")]})
    by_feature = directives(compiled("accelerators: V100", "", untyped, config="sbatch_options: {constraint: x|y}"))
    by_config = directives(compiled("accelerators: L4", "", untyped, config="gpu_partition_map: {l4: b}"))

    assert (by_feature["partition"], by_feature["gres"], by_feature["constraint"]) == ("a", "gpu:1", '"(x|y)&v100"')
    assert (by_config["partition"], by_config["gres"]) == ("b", "gpu:1")
    assert "slurm.gpu_partition_map" in refusal(compiled, "accelerators: L4", "", untyped)


def test_the_partition_is_the_named_one_or_else_the_least_interrupted(compiled):
    three = site(partitions={"spot PreemptMode=CANCEL": [node()], "gpu": [node()], "cpu Default=YES": [node("(null)")]})

    def partition(resources, **options):
        return compiled(resources, "", three, **options).plan.placement.zone

    assert (partition(""), partition("accelerators: H100")) == ("cpu", "gpu")
    assert partition("", config="cpu_partition: spot") == partition("", infra="slurm/lab/spot") == "spot"
    assert "did you mean `spot`?" in refusal(compiled, "", "", three, infra="slurm/lab/sopt")


@pytest.mark.parametrize(
    ("resources", "rest", "said"),
    [
        ("", "num_nodes: 4", "slurm/lab/p has 3 nodes"),
        ("", "num_nodes: 3", "gives a job at most 2 nodes"),
        ("cpus: 33", "", "cannot give a node 33 CPUs; ask for at most 32 CPUs"),
        ("accelerators: H100:8", "num_nodes: 2", "cannot give 2 nodes 8 GPUs each; ask for at most 4 GPUs"),
        ("memory: 300", "", "cannot give a node 307,200 MB of memory"),
        ("accelerators: B200", "", "has no B200; it has `H100`"),
        ("", "config: {slurm: {sbatch_options: {t: 2:00:01}}}", "gives a job at most 02:00:00"),
        ("image_id: docker:ubuntu", "", "it has no pyxis, and no Apptainer"),
        ("", "file_mounts: {/b: {source: 's3://b'}}", "write `mode: COPY`"),
        ("", 'config: {slurm: {sbatch_options: {a: "x\\n#SBATCH --nodes=9"}}}', "must not hold a line break"),
        ("", "config: {slurm: {sbatch_options: {'a=1 --nodes': 9}}}", "must not have the key"),
    ],
)
def test_what_can_never_start_is_refused(compiled, resources, rest, said):
    assert said in refusal(compiled, resources, rest, site(partitions={"p MaxNodes=2 MaxTime=02:00:00": [node()] * 3}))


def test_options_come_from_the_most_specific_level_and_the_task_is_over_all(compiled):
    config = (
        "sbatch_options: {account: all, qos: all, nice: 1, exclusive: true, mail_type: END}, quota: {queue: long}, "
        "cluster_configs: {lab: {sbatch_options: {account: 0123, mail_type: false}, "
        "partition_configs: {gpu: {sbatch_options: {nice: 2, time: 30}}}}}"
    )
    found = directives(compiled("", "config: {slurm: {sbatch_options: {time: 1:00:00}}}", config=config))

    expected = {"account": "0123", "qos": "long", "nice": "2", "exclusive": "", "time": "1:00:00", "mail-type": None}
    assert {name: found.get(name) for name in expected} == expected


@pytest.mark.parametrize("name", ["export", "job_name", "outp", "wrap", "gpus", "no_requeue"])
def test_an_option_that_would_undo_skyiacs_own_is_dropped_with_a_warning(compiled, name):
    result = compiled(config=f"sbatch_options: {{{name}: theirs}}")

    assert "theirs" not in result.plan.infrastructure["script"]
    assert [each.code for each in result.diagnostics if each.severity == "warning"] == ["ignored-key"]


def test_the_script_holds_nothing_of_the_job(compiled):
    job = "envs: {A: b}\nsetup: c\nrun: d"
    assert compiled("", job).plan.infrastructure == compiled().plan.infrastructure


def test_the_defaults_are_the_longest_time_recovery_and_an_autostop_that_needs_no_controller(compiled):
    usual, other = compiled(), compiled("job_recovery: none, autostop: false")

    assert (directives(usual)["time"], "requeue" in directives(usual)) == ("1-00:00:00", True)
    assert (usual.plan.autostop.idle_minutes, usual.plan.idle_scripts.needs_controller) == (10, False)
    assert ("no-requeue" in directives(other), other.plan.autostop) == (True, None)


def test_prices_come_from_the_config(compiled):
    config = "pricing: {cpu: 0.5, memory: 0.25}, cluster_configs: {lab: {pricing: {accelerators: {h100: 3}}}}"

    assert compiled("cpus: 2, memory: 4", config=config).plan.cost.hourly == 2
    assert compiled("accelerators: H100:2", "num_nodes: 2", config=config).plan.cost.hourly == 12
    assert compiled().plan.cost.hourly == 0


def test_files_stay_where_they_are_when_the_workdir_or_user_changes(compiled):
    before = compiled().plan
    assert (
        compiled("", "", site(root="/scratch", user="you"), previous=before).plan.infrastructure
        == before.infrastructure
    )


@pytest.mark.parametrize(
    ("mount", "said"),
    [
        ("/scratch: {host_path: /scratch, mode: rw}", None),
        ("~/data: {host_path: /scratch, mode: rw}", None),
        ("/data: {host_path: /scratch, mode: rw}", "write `~/data` or `/scratch` as its path"),
        ("/scratch: {host_path: /scratch}", "cannot be made read-only"),
    ],
)
def test_without_bubblewrap_a_host_path_must_need_no_mount(compiled, mount, said):
    arguments = "", f"volumes: {{{mount}}}", site(bubblewrap_problem="bubblewrap is not installed")
    if said:
        assert said in refusal(compiled, *arguments)
    else:
        assert [each["is_bound"] for each in compiled(*arguments).plan.infrastructure["host_mounts"]] == [False]


@pytest.mark.parametrize(
    ("image", "written"),
    [
        ("nvcr.io/nvidia/pytorch:25", "'--container-image=nvcr.io#nvidia/pytorch:25'"),
        ("me/app", "--container-image=me/app"),
    ],
)
def test_pyxis_gets_a_registry_in_its_own_spelling(compiled, image, written):
    result = compiled(f"image_id: 'docker:{image}'", "", site(container_runtime="pyxis"))
    assert f" {written} " in result.plan.infrastructure["script"]
