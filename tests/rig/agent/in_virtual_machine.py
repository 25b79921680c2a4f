"""The checks that `test_cgroup_v2.py` runs in its virtual machine, as root and as a user with sudo."""

import os
import signal
import subprocess
import tempfile
from pathlib import Path

from skyiac.runtime.directory import AgentDirectory
from skyiac.runtime.machine import autostart
from skyiac.runtime.machine.main import prepare
from skyiac.runtime.programs import name_for_path
from tests.support import agents
from tests.support.waiting import eventually
from tests.support.workloads import MIB, grow, hold, samplers_of


def check(cluster, group):
    innocent = cluster.submit(f"head -c 40M /dev/zero >/dev/shm/{group.name}; {hold(200)}", memory_gib=300 / 1024)
    cluster.until_printed(innocent, "held")
    own = group / f"skyiac-job-{innocent}.1.run.0"
    assert (own / "memory.oom.group").read_text() == "1\n"
    assert (own / "memory.max").read_text() == "max\n"
    used = eventually(lambda: cluster.client.usage().jobs[0].memory_bytes)
    assert 240 * MIB < used < 260 * MIB, used

    over = cluster.run(grow(900, pause=0.2), memory_gib=20 / 1024)
    assert over.details.startswith("out of memory: it used "), over
    assert over.details.endswith(" of 500 MiB left"), over

    (sampler,) = samplers_of(cluster)
    sampler.send_signal(signal.SIGSTOP)
    whole = cluster.run(f"{grow(900)}; echo went on", memory_gib=20 / 1024)
    unnamed = cluster.run(grow(900))
    sampler.send_signal(signal.SIGCONT)
    for job in (whole, unnamed):
        assert job.details.startswith("out of memory: the kernel killed it"), job
    assert "went on" not in cluster.log(whole.id)
    assert cluster.client.job(innocent).status == "RUNNING"
    assert list(group.glob("skyiac-job-*")) == [own]

    cluster.kill("supervisor")
    cluster.until_printed(innocent, "held", times=2)
    assert [path.name for path in group.glob("skyiac-job-*")] == [f"skyiac-job-{innocent}.2.run.0"]
    os.unlink(f"/dev/shm/{group.name}")


def main():
    agents.AGENT_PYTHON = "/usr/bin/python3"
    with agents.running_cluster(tempfile.mkdtemp(), node={"memory_gib": 0.45}) as cluster:
        assert "skyiac-job" not in cluster.output("cat /proc/self/cgroup", memory_gib=0.1)  # It is not delegated.
        path = cluster.nodes[0].agent_dir
        cluster.client.close()
        cluster.kill("agent", "supervisor")
        prepare(path, agents.AGENT_PYTHON, True, [], None)
        cluster.pid("supervisor")
        service = f"{name_for_path(path)}.service"
        subprocess.run(["sudo", "systemctl", "set-property", "--runtime", service, "MemoryMax=500M"], check=True)
        group = Path("/sys/fs/cgroup/system.slice", service)
        check(cluster, group)
        cluster.client.close()
        autostart.disable(AgentDirectory(path))
        assert not group.exists()
    print(f"passed as {os.getuid()}")


if __name__ == "__main__":
    main()
