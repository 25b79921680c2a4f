"""What is Nebius's own, through the real command line, engine, SDK and cloud-init."""

import socket
import subprocess

import pytest

from tests.rig.nebius import wire
from tests.rig.nebius.service import TOKEN
from tests.support.waiting import eventually

BOTH_WRITE = """
sudo cloud-init schema --system || exit 3
echo $SKYPILOT_NODE_RANK >/shared/from-$SKYPILOT_NODE_RANK
until [ -s /shared/from-0 ] && [ -s /shared/from-1 ]; do sleep 0.1; done
echo "saw $(cat /shared/from-* /sets/given | xargs), $(sudo touch /sets/mine 2>&1)"
echo part >~/part/file
"""


def test_two_nodes_share_filesystems_and_a_fabric_and_survive_a_stop(skyiac, nebius):
    borrowed = nebius.add_filesystem("sets")
    (nebius.machines.directory_of(borrowed) / "given").write_text("data")
    sets = {"filesystem_id": borrowed, "attach_mode": "READ_ONLY", "mount_path": "/sets"}
    skyiac.write(".skyiac.yaml", {"nebius": {"region_configs": {"eu-north1": {"filesystems": [sets]}}}})
    skyiac.write(
        "all/volume.yaml", {"name": "shared", "type": "nebius-filesystem", "infra": "nebius/eu-north1", "size": "10Gi"}
    )
    task = {
        "name": "pair",
        "num_nodes": 2,
        "resources": {"accelerators": "H100:8", "use_spot": True, "ports": 8080},
        "volumes": {"/shared": "shared", "~/part": {"name": "shared", "sub_path": "runs/1"}},
        "run": BOTH_WRITE,
    }
    skyiac.write("all/task.yaml", task)
    nebius.is_sold_out = lambda instance, fabric: fabric == "fabric-2"
    nebius.inject("InstanceService/Create", wire.unavailable(), "after")

    skyiac("up", "all", "-y")

    assert (
        skyiac("logs", "pair").out.count("saw 0 1 data, touch: cannot touch '/sets/mine': Read-only file system") == 2
    )
    assert nebius.only("GpuCluster").spec.infiniband_fabric == "fabric-3"
    assert (len(nebius.all("Instance")), len(nebius.all("Disk"))) == (2, 2)
    assert not [path for path in skyiac.home.rglob("*") if path.is_file() and TOKEN.encode() in path.read_bytes()]
    (shared,) = (each.metadata.id for each in nebius.all("Filesystem") if each.metadata.name == "shared")
    assert (nebius.machines.directory_of(shared) / "runs/1/file").read_text() == "part\n"
    before = skyiac.clusters()["pair"]["head_ip"]

    skyiac("stop", "pair", "-y")
    assert {each.status.state.name for each in nebius.all("Instance")} == {"STOPPED"}
    skyiac("start", "pair", "-y")

    skyiac("exec", "pair", "-d", "--", "cd /shared; python3 -m http.server 8081 & python3 -m http.server 8080")
    host, port = skyiac.clusters()["pair"]["endpoints"]["8080"].split(":")
    assert host != before
    eventually(lambda: subprocess.call(["curl", "-fs", "--noproxy", "*", f"{host}:{port}/from-1"]) == 0, 120)
    with pytest.raises(TimeoutError):
        socket.create_connection((host, 8081), 0.5)
    skyiac.write("all/task.yaml", task | {"volumes": {"/shared": "shared"}})
    assert "it restarts the node" in skyiac("up", "all/task.yaml", "-y", code=1).err

    skyiac("down", "pair", "-y")
    assert sorted(nebius.leftovers()) == ["sets", "shared"]
