import pytest

from skyiac.compiler.diagnostics import InvalidInputError
from skyiac.errors import SkyiacError
from skyiac.targets.runpod.compile.catalog import RunpodFacts, country_of, cpu_pods, gpu_pods

VOLUME = "{name: data, type: runpod-network-volume, infra: runpod/IS/EUR-IS-1, size: 100GB}"
DISK = 256 * 0.10 / 730


def stock(**levels):
    return [{"id": centre.replace("_", "-"), "availability": level} for centre, level in levels.items()]


def gpu(kind, name, price, centres):
    return {
        "id": kind,
        "name": name,
        "secure": True,
        "price": {"secure": price},
        "maxCount": {"secure": 8},
        "dataCenters": centres,
    }


@pytest.fixture
def runpod(bench):
    anywhere = stock(EU_RO_1="LOW", US_TX_3="HIGH", EUR_IS_1="NONE")
    singles = [
        gpu("NVIDIA H100 PCIe", "H100 PCIe", 2, anywhere),
        gpu("NVIDIA H100 80GB HBM3", "H100 SXM", 3, anywhere),
        gpu("NVIDIA RTX 6000 Ada Generation", "RTX 6000 Ada", 1, anywhere),
        gpu("NVIDIA L4", "L4", 0.4, None),
    ]
    eights = [gpu("NVIDIA H100 80GB HBM3", "H100 SXM", 3, stock(EU_RO_1="LOW"))]
    flavour = {"id": "cpu3g", "vcpu": {"min": 2, "max": 32}, "ramGbPerVcpu": 4, "price": {"securePerVcpu": 0.04}}
    pods = [*gpu_pods({1: singles, 8: eights}), *cpu_pods([flavour | {"dataCenters": anywhere}])]
    bench.facts["runpod"] = RunpodFacts(pods)
    return bench


@pytest.mark.parametrize(
    ("resources", "pod", "infra", "hourly"),
    [
        ("{}", "cpu3g-8-32", "runpod/US/US-TX-3", 0.32 + 80 * 0.10 / 730),
        ("{accelerators: H100}", "1x_H100_SECURE", "runpod/US/US-TX-3", 2 + DISK),
        ("{accelerators: H100-SXM, infra: runpod/RO}", "1x_H100-SXM_SECURE", "runpod/RO/EU-RO-1", 3 + DISK),
        ("{accelerators: 'H100:8'}", "8x_H100-SXM_SECURE", "runpod/RO/EU-RO-1", 24 + DISK),
        ("{accelerators: 'RTX6000-Ada:3'}", "3x_RTX6000-Ada_SECURE", "runpod/US/US-TX-3", 3 + DISK),
        ("{accelerators: L4, infra: 'runpod/*/CA-MTL-1'}", "1x_L4_SECURE", "runpod/CA/CA-MTL-1", 0.4 + DISK),
    ],
)
def test_the_cheapest_pod_in_stock_is_priced_with_its_disk(runpod, resources, pod, infra, hourly):
    plan = runpod.compile(f"resources: {resources}")
    assert (plan.placement.instance_type, plan.placement.infra) == (pod, infra)
    assert plan.cost.hourly == pytest.approx(hourly, abs=1e-6)


def test_cpus_and_memory_are_lower_bounds_for_each_gpu(runpod):
    plan = runpod.compile("resources: {accelerators: 'H100:2', cpus: 33+, memory: 100+, image_id: 'docker:ours:1'}")
    gpus = {"name": "H100", "count": 2, "min_cpus_each": 17, "min_memory_gib_each": 50, "min_cuda": None}
    assert (plan.infrastructure["gpus"], plan.infrastructure["image"]) == (gpus, "ours:1")


@pytest.mark.parametrize(
    ("task", "words"),
    [
        ("num_nodes: 2", "file.yaml:1:12: a cluster on RunPod is one pod"),
        ("volumes: {/a: data, /b: other}", "mounts only one volume"),
        ("volumes: {/a: {size: 10Gi}}", "no volume that ends with its pod"),
        ("resources: {use_spot: true}", "no spot pods"),
        ("resources: {infra: runpod/EU-RO-1}", "write `infra: runpod/RO/EU-RO-1`"),
        ("resources: {infra: runpod/US/EU-RO-1}", "is not in `US`"),
        ("resources: {accelerators: L4}", "is free now"),
        ("resources: {cpus: 2, disk_size: 100}", "takes a disk of 100 GB"),
    ],
)
def test_what_runpod_cannot_do_is_refused(runpod, task, words):
    for name in ("data", "other"):
        runpod.compile(VOLUME.replace("data", name))
    assert words in runpod.refusal(task)


def test_a_volume_fixes_the_data_centre_and_has_its_limits_and_price(runpod):
    before = runpod.compile(VOLUME)
    assert runpod.compile("volumes: {~/data: data}").placement.zone == "EUR-IS-1"
    assert (before.cost.monthly, runpod.compile(VOLUME.replace("100GB", "2000GB")).cost.monthly) == (7, 120)
    assert "at most 4096 GB" in runpod.refusal(VOLUME.replace("100GB", "4097GB"))
    assert "only grows" in runpod.refusal(VOLUME.replace("100GB", "99GB"), before)


def test_a_cluster_stays_when_it_has_the_last_pod_or_runpod_cannot_be_asked(runpod, nebius):
    task = "resources: {accelerators: 'H100:8'}"
    held = runpod.compile(task.replace("}", ", infra: runpod/US/US-TX-3}"))
    assert runpod.compile(task, held).placement == held.placement

    runpod.facts["runpod"] = RunpodFacts(problem=SkyiacError("service-unavailable", "no answer"))
    assert runpod.compile(task).placement.cloud == "nebius"
    assert runpod.compile(VOLUME).size_gib == 100
    with pytest.raises(SkyiacError, match="no answer") as raised:
        runpod.compile(task, held)
    assert not isinstance(raised.value, InvalidInputError)


def test_a_pod_may_remove_itself_but_not_stop_itself_which_would_lose_its_disk(runpod):
    assert runpod.compile("resources: {autostop: 5}").autostop is None
    assert "only autodown" in runpod.notes["no-autostop"]
    assert runpod.compile("resources: {autostop: {idle_minutes: 5, down: true}}").autostop.down
    assert "at no cost" in runpod.notes["autostop"]


def test_a_data_centres_country():
    centres = ("US-CA-2", "CA-MTL-1", "EU-RO-1", "EUR-IS-1", "AP-JP-1", "US")
    assert list(map(country_of, centres)) == ["US", "CA", "RO", "IS", "JP", None]
