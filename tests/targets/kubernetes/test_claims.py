import pytest

from skyiac.targets.kubernetes.compile.facts import Claim, StorageClass

ONCE = ("ReadWriteOnce",)


def volume(more="size: 10Gi", name="data"):
    return f"{{name: {name}, type: k8s-pvc, infra: k8s, {more}}}"


def test_a_volume_is_a_claim(bench):
    assert bench.compile(volume()).objects["PersistentVolumeClaim/data"]["spec"] == {
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "10Gi"}},
    }
    settings = "config: {storage_class_name: fixed, access_mode: ReadWriteMany, namespace: ml}"
    (claim,) = bench.compile(volume(f"size: 1Ti, labels: {{team: a}}, {settings}")).objects.values()
    assert (claim["metadata"]["namespace"], claim["metadata"]["labels"]["team"]) == ("ml", "a")
    assert (claim["spec"]["storageClassName"], claim["spec"]["accessModes"]) == ("fixed", ["ReadWriteMany"])
    assert claim["spec"]["resources"]["requests"]["storage"] == "1Ti"


def test_a_borrowed_claim_is_no_object_and_has_its_own_access_mode(bench):
    assert bench.refusal(volume("use_existing: true")).code == "volume-missing"
    bench.claims["data"] = Claim(5, ("ReadOnlyMany",))
    assert bench.compile(volume("use_existing: true")).objects == {}
    assert bench.compile("{num_nodes: 2, volumes: {/data: data}}").mounts["/data"]["readOnly"] is True


@pytest.mark.parametrize(
    ("live", "size", "code"),
    [
        (Claim(10, ONCE, "standard"), "20Gi", None),
        (Claim(10, ONCE, "standard"), "5Gi", "cannot-shrink"),
        (Claim(10, ONCE, "fixed"), "20Gi", "cannot-grow"),
        (Claim(10, ONCE, "standard", is_bound=False), "20Gi", "cannot-grow"),
    ],
)
def test_resizing(bench, live, size, code):
    first = bench.compile(volume())
    bench.claims["data"] = live
    if code:
        assert bench.refusal(volume(f"size: {size}"), previous=first).code == code
    else:
        assert bench.compile(volume(f"size: {size}"), previous=first).plan.size_gib == 20


@pytest.mark.parametrize("mount", ["data", "{size: 1Gi}"])
def test_read_write_once_is_refused_over_several_nodes(bench, mount):
    bench.compile(volume())
    assert "/data" in bench.compile(f"volumes: {{/data: {mount}}}").mounts
    error = bench.refusal(f"num_nodes: 2\nvolumes:\n  /data: {mount}\n")
    assert (error.code, error.span.line) == ("volume-not-shareable", 3)


def test_one_claim_at_two_paths_is_one_volume_of_the_pod(bench):
    bench.compile(volume())
    lowered = bench.compile("volumes: {/a: data, ~/b: {name: data, sub_path: runs/b}}")
    assert sum("persistentVolumeClaim" in each for each in lowered.pod["volumes"]) == 1
    assert lowered.mounts["/root/b"]["subPath"] == lowered.mounts["/skyiac/home/b"]["subPath"] == "runs/b"


def test_pods_follow_their_volume_unless_the_config_puts_them_elsewhere(bench):
    bench.compile("{name: data, type: k8s-pvc, infra: k8s/b, size: 1Gi, config: {namespace: ml}}")
    plan = bench.compile("volumes: {/data: data}").plan
    assert (plan.placement.region, plan.infrastructure["namespace"]) == ("b", "ml")
    bench.configure("namespace: other")
    assert bench.refusal("volumes: {/data: data}").code == "does-not-fit"


@pytest.mark.parametrize(
    ("classes", "disk"),
    [
        ([StorageClass("a"), StorageClass("z", is_default=True)], ("z", 50)),
        ([StorageClass("a", spare_gib=(9, 9)), StorageClass("b")], ("b", 50)),
        ([StorageClass("by-hand", spare_gib=(100, 8, 1))], ("by-hand", 8)),
        ([StorageClass("by-hand", spare_gib=(100,))], None),
        ([], None),
    ],
)
def test_the_queue_is_on_a_claim_where_a_class_can_give_one(bench, classes, disk):
    bench.has(storage_classes=tuple(classes))
    lowered = bench.compile("num_nodes: 2")
    assert lowered.plan.infrastructure["disk"] == (disk and {"storage_class": disk[0], "size_gib": disk[1]})
    assert ("queue-not-durable" in lowered.diagnostics) == (disk is None)
    assert ({"name": "state", "emptyDir": {}} in lowered.pod["volumes"]) == (disk is None)


def test_a_pods_disk_grows_in_place_once_bound_and_is_made_anew_before(bench):
    def first_size(size, previous):
        claim = bench.compile(f"resources: {{disk_size: {size}}}", previous).objects[
            "PersistentVolumeClaim/state-train-0"
        ]
        return claim["metadata"]["annotations"]["skyiac-first-size"]

    first, made = bench.compile(), {"skyiac-first-size": "50Gi"}
    bench.claims["state-train-0"] = Claim(50, ONCE, "standard", is_bound=False, annotations=made)
    assert first_size(5, first) == "5Gi"
    bench.claims["state-train-0"] = Claim(50, ONCE, "standard", annotations=made)
    assert first_size(80, first) == "50Gi"
    assert bench.refusal("resources: {disk_size: 5}", first).code == "cannot-shrink"
