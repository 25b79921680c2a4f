"""What an allocation takes of its nodes, and shows to their other users."""

import socket
import ssl
from contextlib import suppress

import pytest

from tests.rig.slurm.site import ADDRESSES
from tests.rig.slurm.tasks import CLUSTER, FILE, SECRET, write_task
from tests.support.waiting import eventually

pytestmark = pytest.mark.full


def test_jobs_get_only_the_granted_gpus_and_cpus_and_cost_slurm_no_step(skyiac, site):
    other = site.run("sbatch --parsable -w node1 --gres=gpu:2 -o /dev/null --wrap='sleep infinity'", user="bob")
    try:
        eventually(lambda: site.allocations("%T", "bob") == ["RUNNING"])
        options = {"sbatch_options": {"nodelist": "node1"}}
        write_task(
            skyiac, resources={"accelerators": "H100:2", "cpus": 3}, slurm=options, run="echo $CUDA_VISIBLE_DEVICES"
        )

        assert skyiac("up", FILE, "-y").out == "2,3\n"
        assert "has 2 H100 + 3 CPU" in skyiac("exec", CLUSTER, "--cpus", 4, "--", "true", code=None).err
        assert skyiac("exec", CLUSTER, "--", "srun --overlap printenv SLURM_STEP_ID").out == "1\n"
        said = skyiac("check", "slurm").out
        assert "slurm/lab/gpu: 2 nodes, 4 of 8 H100 free, 28 of 32 CPUs free, at most 1-00:00:00, the default" in said
        assert "slurm/lab/spot      node1  H100  4      0" in skyiac("show-gpus", "--infra", "slurm/lab").out
    finally:
        site.run(f"scancel {other}")


def test_slurm_and_other_users_get_no_secret_no_file_and_no_command(skyiac, site):
    comment = """a "b" 'c' #d \\ $(touch /tmp/ran) --nodes=1"""
    options = {"sbatch_options": {"comment": comment}}
    write_task(skyiac, num_nodes=2, secrets={"TOKEN": None}, slurm=options, run="tail -f /dev/null")
    skyiac("up", FILE, "-y", "-d", *SECRET)
    skyiac.await_status(CLUSTER, 1, "RUNNING")
    site.run("chmod 755 /home/alice")

    assert site.allocations("%D %k") == [f"2 {comment}"]
    assert "canary" not in site.run("scontrol show job -d")
    for machine in ADDRESSES:
        assert not site.attempt("grep -r canary /run/slurm; ps -eo args | grep '[c]anary-'", machine).stdout
        assert not site.attempt("find /home/alice/.skyiac-slurm /tmp -mindepth 1 -readable", machine, "bob").stdout
    ports = site.run(r"ss -Hltnp | awk '/python/ {sub(/.*:/, null, $4); print $4}'", "node1").split()
    assert [_wants_a_certificate(ADDRESSES["node1"], int(port)) for port in ports] == [True, True]
    kinds = r"\( -type s -o -name '*.lock' -o -name lock -o -name 'queue.db*' -o -name '*-journal' \)"
    assert not site.run(f"find /home/alice {kinds}")


def _wants_a_certificate(host, port):
    context = ssl.create_default_context()
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with (
        context.wrap_socket(socket.create_connection((host, port), 10)) as stream,
        suppress(ssl.SSLError, ConnectionError),
    ):
        return stream.recv(1) == b""
    return True


def test_host_paths_are_mounted_read_only_unless_they_say_otherwise(skyiac, site):
    site.run("mkdir -p data results; echo tokens > data/train.txt", user="alice")
    volumes = {"/data": {"host_path": "/home/alice/data"}, "~/out": {"host_path": "/home/alice/results", "mode": "rw"}}
    write_task(skyiac, volumes=volumes, run="cp /data/train.txt ~/out; touch /data/new")

    assert "Read-only file system" in skyiac("up", FILE, "-y", code=100).out
    skyiac("down", CLUSTER, "-y")

    assert (site.home() / "results" / "train.txt").read_text() == "tokens\n"
