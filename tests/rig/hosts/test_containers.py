"""`image_id: docker:...` on a real Docker. The hosts have no GPUs, so a stand-in takes the place of NVIDIA's hook."""

import base64
import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.rig.hosts.lab import CLIENT_IP, IMAGE, REGISTRY_PORT
from tests.support.files import write_files
from tests.support.waiting import eventually


def task(name, image=IMAGE, **keys):
    return {
        "name": name,
        "resources": {"infra": "ssh/lab", "image_id": f"docker:{image}", "accelerators": "L4"},
        **keys,
    }


@pytest.fixture
def host(pool):
    pool.write_pool(user="tester", hosts=pool.hosts[:1])
    pool.hosts[0].load_image()
    return pool.hosts[0]


def test_setup_and_jobs_share_one_container_with_the_mounts_and_the_nodes_gpus(host, skyiac):
    write_files(skyiac.cwd, {"code/a.txt": "code", "data/b.txt": "data"})
    other = {"cluster": "other", "user": "bob", "devices": ["0"], "cpus": 0, "memory_gib": 0}
    host.run("cat > /var/tmp/skyiac-claim-other.json", stdin=json.dumps(other))
    setup = "sudo -E sh -c 'echo echo installed > /usr/local/bin/tool'; chmod +x /usr/local/bin/tool"
    run = """
        echo $(tool) $FROM_IMAGE $(cat a.txt '/in, "put"/b.txt') "$ODD" ${#TOKEN}
        echo $(grep -z NVIDIA_VISIBLE /proc/1/environ | tr -d "\\0") $CUDA_VISIBLE_DEVICES
        mkdir out; touch out/model '/in, "put"/more'
        [[ -e /.dockerenv && $(df --output=size /dev/shm | tail -1) -gt 1000000 ]] &&
          grep -q eth0 /proc/net/dev && exit 7
    """
    keys = {
        "workdir": "code",
        "file_mounts": {'/in, "put"': "data"},
        "envs": {"ODD": "a\n$(b)"},
        "secrets": {"TOKEN": None},
    }
    skyiac.write("task.yaml", task("boxed", setup=setup, run=run, **keys))

    out = skyiac("up", "task.yaml", "-y", "--secret", "TOKEN=canary", code=100).out

    host.run("rm /var/tmp/skyiac-claim-other.json")
    assert "installed yes codedata a\n$(b) 6\nNVIDIA_VISIBLE_DEVICES=1 0\n" in out
    assert skyiac.jobs("boxed")[1]["exit_code"] == 7
    assert "canary" not in host.run("docker inspect $(docker ps -q)")
    assert host.run("find .skyiac-pool/nodes/*/home -user root") == ""
    assert skyiac("ssh", "boxed", "--", "tool").out == "installed\n"

    stubborn = "trap 'echo saved' TERM; setsid bash -c \"trap '' TERM; sleep 991\" & while :; do sleep 0.1; done"
    skyiac.write("job.yaml", {"run": stubborn, "job": {"grace": "3s"}})
    skyiac("exec", "boxed", "job.yaml", "-d")
    eventually(lambda: host.succeeds("pgrep -f '^sleep 991'"))
    skyiac("cancel", "boxed", 2)
    assert "saved" in skyiac("logs", "boxed", 2, code=103).out
    eventually(lambda: not host.succeeds("pgrep -f '^sleep (991|0.1)'"))

    host.reboot()
    assert "installed" in skyiac("exec", "boxed", "--", "tool").out
    skyiac("down", "boxed", "-y")
    assert host.run("docker ps -aq") == ""


def test_the_registry_gets_the_tasks_login_and_a_failed_pull_fails_the_setup(host, skyiac):
    logins = []

    class Registry(BaseHTTPRequestHandler):
        def do_GET(self):
            login = base64.b64decode(self.headers.get("Authorization", "Basic ").removeprefix("Basic ")).decode()
            logins.append((self.path, login))
            self.send_response(401 if not login else 200 if self.path == "/v2/" else 404)
            self.send_header("WWW-Authenticate", 'Basic realm="lab"')
            self.end_headers()

        do_HEAD = do_GET  # noqa: N815

    secrets = {"SERVER": f"{CLIENT_IP}:{REGISTRY_PORT}", "USERNAME": "me", "PASSWORD": "canary"}
    flags = [f"--secret=SKYPILOT_DOCKER_{name}={value}" for name, value in secrets.items()]
    with ThreadingHTTPServer((CLIENT_IP, REGISTRY_PORT), Registry) as registry:
        threading.Thread(target=registry.serve_forever, daemon=True).start()
        skyiac.write("task.yaml", task("private", "team/model:1", setup="true", run="true"))
        said = skyiac("up", "task.yaml", "-y", *flags, code=100).text
        registry.shutdown()
    assert ("/v2/team/model/manifests/1", "me:canary") in logins
    assert "`docker pull` failed" in said
    assert skyiac.jobs("private")[1]["status"] == "FAILED_SETUP"
    assert subprocess.call([*host.ssh_argv(), "grep -rqs auths .docker .skyiac-pool --include=config.json"]) != 0


def test_a_user_who_may_not_use_docker_is_told_the_fix(pool, skyiac):
    said = skyiac("up", skyiac.write("task.yaml", task("boxed", run="true")), "-y", code=1).err
    assert "add alice to the group `docker`" in said
    assert pool.leftovers() == []
