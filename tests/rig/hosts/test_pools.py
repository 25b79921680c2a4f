"""Pools through the real command line and engine."""

import re
import shutil
import subprocess
import urllib.request
from pathlib import Path

import pytest

from tests.rig.hosts.lab import CLIENT_IP
from tests.support.files import read_files, write_files
from tests.support.terminals import Window
from tests.support.waiting import eventually


def task(name, resources=None, **keys):
    return {"name": name, "resources": {"infra": "ssh/lab", **(resources or {})}, **keys}


@pytest.mark.full
def test_a_three_node_job_with_files_and_ways_in(pool, skyiac, tmp_path):
    """The last worker has no address that this machine can reach."""
    head, middle, inner = pool.hosts
    hosts = f"{head.ip}, {middle.ip}, {inner.inner_ip}"
    pool.write_pools(f"lab: {{user: alice, identity_file: {pool.key}, hosts: [{hosts}]}}")
    middle.run("mkdir -m 700 .ssh; printf '# mine' > .ssh/authorized_keys", "alice")
    write_files(skyiac.cwd, {"code/a.txt": "code", "conf": "settings"})
    run = """
        echo "rank $SKYPILOT_NODE_RANK on $(hostname) of" $SKYPILOT_NODE_IPS "$CUDA_VISIBLE_DEVICES $(cat a.txt)"
        cat "/opt/it's \\$(odd)/conf" > result
        next=$(tr '\\n' ' ' <<<"$SKYPILOT_NODE_IPS h1" | cut -d' ' -f $((SKYPILOT_NODE_RANK + 2)))
        copy=(scp rsync scp); ${copy[SKYPILOT_NODE_RANK]} a.txt "$next:sent" &&
          echo "$(hostname) reached" $(ssh "$next" 'hostname; cat ~/sent /opt/it*/conf')
        [[ $SKYPILOT_NODE_RANK != 0 ]] || ssh "$next" "cd $PWD && echo as mpirun finds \\$(cat a.txt)"
        [[ $(pip --version) == *"$VIRTUAL_ENV"* ]]
    """
    keys = {"num_nodes": 3, "workdir": "code", "file_mounts": {"/opt/it's $(odd)/conf": "conf"}, "run": run}
    out = skyiac("up", skyiac.write("task.yaml", task("wide", {"accelerators": "L4:2"}, **keys)), "-y").out
    for rank, host in enumerate(pool.hosts):
        assert f"rank {rank} on {host.name} of {head.inner_ip} {middle.ip} {inner.inner_ip} 0,1 code" in out
        assert f"{host.name} reached {pool.hosts[(rank + 1) % 3].name} codesettings" in out
    assert "as mpirun finds code" in out
    assert not head.succeeds("ls /opt/it*")
    assert [row["free"] for row in skyiac.json("show-gpus", "--infra", "ssh/lab")] == [0, 0, 0]
    orphans = skyiac.but(home=tmp_path / "stateless").json("status", "--orphans")["orphans"]
    assert [(each["type"], "skyiac-claim-wide" in each["removal"]) for each in orphans] == [("node", True)] * 3

    skyiac("cp", "wide:result", "fetched/", "--rank", "2")
    assert read_files(skyiac.cwd / "fetched") == {"result": "settings"}
    assert (
        skyiac("ssh", "wide", "--rank", "1", "--", "hostname; cat /opt/it*/conf; exit 255", code=255).out
        == "h2\nsettings"
    )
    assert "/dev/pts/" in skyiac("ssh", "wide", "-t", "--", "tty").out
    (tmp_path / "config").write_text(skyiac("ssh", "wide", "--print-config").out)
    assert subprocess.check_output(["ssh", "-F", tmp_path / "config", "wide", "id -un"]) == b"alice\n"

    busy = skyiac.json(
        "exec", "wide", "-d", "--gpus", 2, "--num-nodes", 2, skyiac.write("busy.yaml", "run: sleep 1000")
    )["jobs"]
    with Window.of(skyiac, "exec", "wide", "-it", "--gpus", 2, "--", "read; echo $REPLY $(hostname) >typed") as window:
        window.type("keys\r")
        assert window.exit_code() == 0
    skyiac("cp", "wide:typ*", "globbed", "--job", busy[0] + 1)
    assert read_files(skyiac.cwd / "globbed") == {"typed": "keys h3\n"}
    skyiac("cancel", "wide", *busy)

    skyiac("exec", "wide", "-d", "--", "python -m http.server --bind 127.0.0.1 8123")
    eventually(lambda: pool.hosts[0].succeeds("curl -s 127.0.0.1:8123"))
    with skyiac.start("ssh", "wide", "-N", "-L", "0:8123") as tunnel:
        address = re.search(r"127\.0\.0\.1:\d+", tunnel.stderr.readline())[0]
        assert (
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://{address}/a.txt").read()
            == b"code"
        )
        tunnel.terminate()

    skyiac("down", "wide", "-y")
    assert not head.succeeds("test -e .ssh", "alice")
    assert middle.run("cat .ssh/authorized_keys; rm -r .ssh", "alice") == "# mine"


@pytest.mark.full
def test_a_host_that_fails_after_it_was_chosen_leaves_no_claim_on_the_others(pool, skyiac):
    """The survey asks for room in the home, and so misses this."""
    full = pool.hosts[2]
    full.run("mkdir ~alice/.skyiac-pool; mount -t tmpfs -o size=1m full ~alice/.skyiac-pool", "root")
    skyiac.write("task.yaml", task("grown", {"accelerators": "L4"}))
    try:
        said = skyiac("up", "task.yaml", "-y", "--num-nodes", 3, code=1).err
        assert re.search(f"{full.ip}.*No space left.*free some space", said, re.DOTALL), said
        assert (skyiac.clusters(), pool.leftovers()) == ({}, ["/home/alice/.skyiac-pool"])

        skyiac("up", "task.yaml", "-y")
        skyiac("up", "task.yaml", "-y", "--num-nodes", 3, code=1)
        assert [host.succeeds("ls /var/tmp/skyiac-claim-*") for host in pool.hosts] == [True, False, False]
        assert skyiac("exec", "grown", "--", "hostname").out.endswith("h1\n")
    finally:
        full.run("umount --lazy ~alice/.skyiac-pool; rmdir ~alice/.skyiac-pool", "root")


def test_two_users_at_once_never_get_the_same_gpu(pool, skyiac, tmp_path):
    users = []
    for account in ("alice", "bob", "tester"):
        pool.write_pool(user=account, hosts=pool.hosts[:1])
        file = Path.home().joinpath(".sky/ssh_node_pools.yaml").rename(tmp_path / account)
        users.append(skyiac.but(home=tmp_path / f"{account}-home", env={"SKYIAC_SSH_POOLS": str(file)}))
    skyiac.write("task.yaml", task("train", {"accelerators": "L4"}, run="echo GPU=$CUDA_VISIBLE_DEVICES"))
    try:
        ups = [user.start("up", "task.yaml", "-y") for user in users]
        said = ["".join(up.communicate()) for up in ups]
        assert sorted(re.findall(r"GPU=(\d+)", "".join(said))) == ["0", "1"]
        (refused,) = (text for up, text in zip(ups, said, strict=True) if up.returncode)
        assert re.search(r"10\.201\.0\.11.*cluster train of", refused)
    finally:
        for user in users:
            user("down", "train", "-y", code=None)


@pytest.mark.full
def test_logs_go_on_after_the_connection_is_cut_but_a_changed_host_key_stops_all(pool, only_host, skyiac):
    host = only_host
    run = "seq 1 500; until [ -e /tmp/go ]; do sleep 0.05; done; seq 501 1000"
    skyiac("up", skyiac.write("task.yaml", task("talker", run=run)), "-y", "-d")
    with skyiac.start("logs", "talker") as logs:
        lines = [logs.stdout.readline() for _ in range(500)]
        host.run("kill $(pgrep -u alice -x sshd); touch /tmp/go", "root")
        lines += logs.stdout
    host.run("rm /tmp/go", "root")
    assert (logs.returncode, lines) == (0, [f"{number}\n" for number in range(1, 1001)])

    pool.write_pools(f"lab: {{user: bob, identity_file: {shutil.copy(pool.key, skyiac.cwd)}, hosts: [gpu1]}}")
    write_files(Path.home(), {".ssh/config": f"Host gpu1\n HostName {host.ip}\n"})
    said = skyiac("preview", "task.yaml", code=None).text
    assert ("3 to update." in said, "the head is new" in said) == (True, False), said
    pool.write_pool(hosts=[host])

    swap = "cd /etc/ssh; mv rig_key t; mv ssh_host_ed25519_key rig_key; mv t ssh_host_ed25519_key; rm -f rig_key.pub"
    swap += "; systemctl restart ssh; kill $(pgrep -u alice -x sshd) || true"
    host.run(swap, "root")
    try:
        for command in (["queue", "talker"], ["up", "task.yaml", "-y"]):
            assert "host key of 10.201.0.11 is not the one" in skyiac(*command, code=1).err
    finally:
        host.run(swap, "root")


@pytest.mark.full
def test_a_volume_pins_its_clusters_to_its_host(pool, skyiac):
    pool.write_pool(hosts=pool.hosts[::-1])
    skyiac("volumes", "apply", skyiac.write("v.yaml", {"name": "data", "type": "local-dir", "infra": "ssh/lab"}), "-y")
    pool.write_pool()
    skyiac.write("task.yaml", {"name": "near", "volumes": {"~/data": "data"}, "run": "true"})
    assert skyiac.json("compile", "task.yaml")["placement"]["details"] == {"hosts": [pool.hosts[2].ip]}
    assert "pinned to the host 10.201.0.13" in skyiac("compile", "task.yaml", "--num-nodes", 2, code=1).err
    assert skyiac.json("status", "--orphans") == {"orphans": [], "searched": ["local", "ssh"], "failures": []}
    (orphan,) = skyiac.but(home=skyiac.home.with_name("stateless")).json("status", "--orphans")["orphans"]
    assert (orphan["infra"], orphan["name"]) == ("ssh/lab", "10.201.0.13:data")
    skyiac("volumes", "delete", "data", "-y")


def test_each_bad_host_is_named_with_its_fix_and_nothing_is_claimed(pool, skyiac, tmp_path):
    no_python, full, good = pool.hosts
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "other"], check=True)
    hosts = [no_python.ip, full.ip, f"{{ip: {good.ip}, identity_file: {tmp_path}/other}}", CLIENT_IP]
    pool.write_pools(f"lab: {{user: alice, identity_file: {pool.key}, hosts: [{', '.join(hosts)}]}}")
    no_python.run("mount --bind /bin/false /usr/bin/python3", "root")
    full.run("mount -t tmpfs -o size=4k full /home/alice", "root")
    try:
        said = skyiac("up", skyiac.write("task.yaml", task("doomed", run="true")), "-y", code=1).err
    finally:
        no_python.run("umount --lazy /usr/bin/python3", "root")
        full.run("umount --lazy /home/alice", "root")
    for cause_and_fix in (
        f"{no_python.ip} has no Python.*install python3",
        f"disk of {full.ip} is full.*free some space",
        f"{good.ip} refused the key.*identity_file",
        f"cannot reach {CLIENT_IP}.*machine is on",
    ):
        assert re.search(cause_and_fix, said, re.DOTALL), said
    assert skyiac.clusters() == {}


def test_one_machine_under_two_names_is_refused(pool, skyiac):
    write_files(Path.home(), {".ssh/config": f"Host gpu1\n HostName {pool.hosts[0].ip}\n User bob\n"})
    pool.write_pools(f"lab: {{user: alice, identity_file: {pool.key}, hosts: [gpu1, {pool.hosts[0].ip}]}}")
    said = skyiac("compile", skyiac.write("task.yaml", task("twice")), code=1).err
    assert "pool lab lists 10.201.0.11 twice, also as gpu1" in said
