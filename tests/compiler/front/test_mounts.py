import pytest

from tests.support.front import found, loaded, only, refusal, task, verdict

IN_A_REGION = "resources: {infra: gcp/us-east1}\n"


def test_each_kind_of_file_mount():
    result = task("""
        file_mounts:
          ~/code: ./src
          /weights.bin: https://example.com/weights.bin
          /copied: gs://data/train/
          /mounted: {source: "s3://data/"}
          /own: {name: mine, source: ./out, store: GCS, persistent: false}
          /several: {name: more, source: [a.txt, dir/b]}
          /cached: {name: ckpt, mode: mount_cached, type: dataset_ro, config: {mount_cached: {transfers: 8}}}
    """)
    assert [(copy.path, copy.source) for copy in result.copies] == [("~/code", "./src")]
    assert [(file.path, file.url) for file in result.downloads] == [("/weights.bin", "https://example.com/weights.bin")]
    copied, mounted, own, several, cached = result.buckets
    assert (copied.store, copied.name, copied.prefix, copied.mode) == ("gcs", "data", "train", "COPY")
    assert (mounted.store, mounted.name, mounted.url, mounted.mode) == ("s3", "data", "s3://data/", "MOUNT")
    assert (own.store, own.uploads, own.uploads_contents, own.persistent) == ("gcs", ("./out",), True, False)
    assert (several.uploads, several.uploads_contents, several.persistent) == (("a.txt", "dir/b"), False, True)
    assert (cached.mode, cached.read_only, cached.mount_cached.transfers) == ("MOUNT_CACHED", True, 8)
    assert [mount.span("source").line for mount in (*result.copies, copied, own)] == [2, 4, 6]


@pytest.mark.parametrize(
    ("mount", "code"),
    [
        ("{mode: MOUNT}", "missing-key"),
        ("{source: ./data}", "missing-key"),
        ("{name: 's3://a'}", "invalid-value"),
        ("{name: a, source: 's3://a'}", "conflict"),
        ("{source: 's3://a/part'}", "invalid-value"),
        ("{source: 'gcs://a'}", "invalid-value"),
        ("{name: a, source: [x/data, y/data]}", "invalid-value"),
        ("{name: a, type: DATASET_RO}", "conflict"),
        ("{name: a, mode: COPY, config: {mount: {read_only: true}}}", "conflict"),
        ("{name: a, mode: CACHED, type: DATASET_RO}", "invalid-value"),
        ("{nmae: a}", "unknown-key"),
        ("[a, b]", "invalid-value"),
        ("null", "invalid-value"),
    ],
)
def test_a_wrong_bucket(mount, code):
    assert only(f"file_mounts:\n  /data: {mount}").code == code


def test_a_disks_defaults():
    (disk,) = task("resources: {infra: gcp/*/a, volumes: [{path: /data, name: d}]}").candidates[0].disks
    assert (disk.storage_type, disk.attach_mode, disk.disk_tier) == ("network", "read_write", "best")
    assert (disk.auto_delete, disk.disk_size) == (False, None)


@pytest.mark.parametrize(
    ("disk", "code"),
    [
        ("{name: d}", "missing-key"),
        ("{path: /d}", "missing-key"),
        ("{path: /d, name: d, disk_size: 10.5}", "invalid-value"),
        ("{path: /d, name: d, disk_size: 0}", "invalid-value"),
        ("{path: /d, storage_type: local}", "invalid-value"),
        ("{path: /d, name: d, attach_mode: readonly}", "invalid-value"),
        ("{path: /d, name: d, disk_tier: fast}", "invalid-value"),
        ("{path: /d, name: d, atach_mode: read_only}", "unknown-key"),
    ],
)
def test_a_wrong_disk(disk, code):
    assert only(f"resources: {{infra: gcp/us-east1, volumes: [{disk}]}}").code == code


def test_a_network_disk_needs_a_place_and_an_instance_disk_no_name():
    assert only("resources: {infra: gcp, volumes: [{path: /d, name: d}]}").code == "disk-needs-location"
    assert only("resources: {infa: gcp/us-east1, volumes: [{path: /d, name: d}]}").code == "unknown-key"
    result = loaded("resources: {volumes: [{path: /d, name: d, storage_type: instance}]}")
    assert result.tasks[0].candidates[0].disks[0].name is None
    assert [(d.severity, d.code) for d in result.diagnostics] == [("note", "ignored-key")]


@pytest.mark.parametrize("store", ["store: volume, ", ""])
def test_a_file_mount_can_be_a_disk(store):
    mount = f"{{name: d, {store}source: ./seed, config: {{disk_size: 100, attach_mode: read_only}}}}"
    (disk,) = task(f"{IN_A_REGION}file_mounts:\n  /data: {mount}").candidates[0].disks
    assert (disk.path, disk.name, disk.disk_size, disk.attach_mode) == ("/data", "d", 100, "read_only")
    assert (disk.auto_delete, disk.source, disk.span("disk_size").line) == (True, "./seed", 3)


def test_named_and_inline_volumes():
    named, part, inline = task("""
        volumes:
          /a: datasets
          ~/b: {name: datasets, sub_path: images}
          /c: {size: 9500Mi, config: {access_mode: ReadWriteMany}}
    """).volumes
    assert (named.path, named.name, named.span("name").line) == ("/a", "datasets", 2)
    assert (part.name, part.sub_path) == ("datasets", "images")
    assert (inline.size, inline.config.access_mode) == (10, "ReadWriteMany")


@pytest.mark.parametrize(
    ("entry", "code"),
    [
        ("/a: {size: 512Mi}", "invalid-value"),
        ("/a: {}", "missing-key"),
        ("/a: {name: v, size: 1Gi}", "conflict"),
        ("/a: {name: v, sub_path: ../other}", "invalid-path"),
        ("a: v", "invalid-path"),
        ("/: v", "invalid-path"),
    ],
)
def test_a_wrong_volume_mount(entry, code):
    assert only(f"volumes:\n  {entry}").code == code


@pytest.mark.parametrize(
    "text",
    [
        "file_mounts: {/data: ./a}\nvolumes: {/data: v}",
        "file_mounts: {/data: ./a}\nvolumes: {//data/./: v}",
        "file_mounts: {data: ./a}\nvolumes: {~/sky_workdir/data: v}",
        "volumes: {/data: v}\nresources: {volumes: [{path: /data, storage_type: instance}]}",
        "workdir: .\nfile_mounts: {~/sky_workdir: ./a}",
    ],
)
def test_two_mounts_on_one_path_show_both(text):
    error = only(text)
    assert (error.code, error.span.line, error.related[0].span.line) == ("duplicate-mount", 2, 1)


def test_alternatives_may_each_have_a_disk_on_one_path():
    disk = "{volumes: [{path: /d, storage_type: instance}]}"
    assert found(f"resources: {{any_of: [{disk}, {disk}]}}") == []


def test_a_trailing_slash_is_dropped_with_a_warning():
    result = loaded("file_mounts: {/data/: ./src/}")
    assert (result.tasks[0].copies[0].path, result.tasks[0].copies[0].source) == ("/data", "./src")
    assert [d.code for d in result.diagnostics] == ["trailing-slash"] * 2


@pytest.mark.parametrize(
    "text",
    [
        "file_mounts: {/a: {source: 's3://b', store: gcs}}",
        "file_mounts: {/a: ''}",
    ],
)
def test_a_valid_mount_that_cannot_be_made_is_refused_only_when_deployed(text):
    assert [error.code for error in refusal(loaded, text)] == [only(text, "note").code]
    assert verdict(text).is_ok(strict=True)


@pytest.mark.parametrize(
    ("text", "infra", "size"),
    [
        ("{name: v, type: local-dir}", "local", None),
        ("{name: v, type: local-dir, infra: ssh/lab, size: 1Gi}", "ssh/lab", 1),
        ("{name: v, type: local-dir, use_existing: true, config: {host_path: /srv/data}}", "local", None),
        ("{name: v, type: k8s-pvc, size: 1Ti}", "kubernetes", 1024),
        ("{name: v, type: k8s-pvc, infra: k8s/prod, use_existing: true}", "kubernetes/prod", None),
        ("{name: v, type: runpod-network-volume, infra: runpod/NL/EU-NL-1, size: '10'}", "runpod/NL/EU-NL-1", 10),
        ("{name: v, type: nebius-filesystem, infra: nebius/eu-north1, size: 100GB}", "nebius/eu-north1", 100),
    ],
)
def test_volume_files(text, infra, size):
    result = loaded(text)
    assert (result.kind, result.name, str(result.volume.infra), result.volume.size) == ("volume", "v", infra, size)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("{type: local-dir}", "needs `name`"),
        ("{name: v, size: 1Gi}", "needs `type`"),
        ("{name: v, type: K8S-PVC, size: 1Gi}", "must be `local-dir`"),
        ("{name: v, type: k8s-pvc}", "needs `size`"),
        ("{name: v, type: k8s-pvc, size: 0Gi}", "above 0"),
        ("{name: v, type: k8s-pvc, size: 1Gi, infra: gcp}", "cannot live on `gcp`"),
        ("{name: v, type: k8s-pvc, size: 1Gi, config: {access_mode: readwritemany}}", "must be `ReadWriteOnce`"),
        ("{name: v, type: k8s-hostpath}", "needs `config.host_path`"),
        ("{name: v, type: k8s-hostpath, config: {host_path: /a/..}}", "other than `/`"),
        ("{name: v, type: local-dir, use_existing: true}", "needs `config.host_path`"),
        ("{name: v, type: local-dir, infra: ssh}", "needs a pool"),
        ("{name: v, type: runpod-network-volume, size: 10GB}", "needs a data centre"),
        ("{name: v, type: runpod-network-volume, infra: runpod/a/b, size: 5GB}", "at least 10 GB"),
    ],
)
def test_a_wrong_volume_file(text, words):
    assert words in only(text).message
    assert verdict(text).kind == "volume"
