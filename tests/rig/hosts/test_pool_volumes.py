import pytest


@pytest.mark.full
def test_the_guard_reads_a_hosts_volume_with_no_cluster_on_it(only_host, skyiac):
    only_host.run("mkdir -p held && echo trained > held/model", "alice")
    volume = {"name": "held", "type": "local-dir", "infra": "ssh/lab", "config": {"host_path": "~/held"}}
    mounts = {f"~/in/{name}": skyiac.write("file", "old") for name in ("model", "free")}
    skyiac.write("infra/v.yaml", volume)
    skyiac.write("infra/t.yaml", {"name": "c", "volumes": {"~/in": "held"}, "file_mounts": mounts})

    error = skyiac.json("up", "infra", "-y", code=1)["error"]

    assert error["message"].endswith("(infra/t.yaml:5 file_mounts.~/in/model would overwrite ~/in/model)")
    only_host.run("rm -r held", "alice")
