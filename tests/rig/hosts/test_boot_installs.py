"""The boot script's installations, from a mirror in the rig that stands in for Debian, PyPI and GitHub."""

import shlex
import ssl
import subprocess
import threading
from contextlib import ExitStack, contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from skyiac.client import install
from skyiac.client.agent import Settings
from skyiac.client.client import Client
from skyiac.client.jobs import JobSpec
from skyiac.remote.node import Node
from skyiac.targets.common.compile.boot.script import BOOT_CHECK, Boot, boot_script
from tests.rig.hosts.lab import CACHE, CLIENT_IP

SITES = ("github.com", "pypi.org")
STRIP = f"""
    dpkg --force-unsafe-io --purge git rsync fuse3 docker.io
    echo force-unsafe-io >/etc/dpkg/dpkg.cfg.d/rig
    rm -rf /var/lib/apt/lists/* /etc/apt/sources.list.d/* /etc/apt/apt.conf.d/*prox*
    echo 'deb [trusted=yes] http://{CLIENT_IP}/debian ./' >/etc/apt/sources.list
    echo {CLIENT_IP} {" ".join(SITES)} >>/etc/hosts
    cat >>/etc/ssl/certs/ca-certificates.crt
"""


class Mirror(SimpleHTTPRequestHandler):
    def translate_path(self, path):
        is_miniforge = path == "/conda-forge/miniforge/releases/latest/download/Miniforge3-Linux-x86_64.sh"
        return super().translate_path("/miniforge.sh" if is_miniforge else path)


@pytest.fixture
def certificate(tmp_path):
    names = ",".join(f"DNS:{site}" for site in SITES)
    request = ["req", "-x509", "-nodes", "-newkey", "ed25519", "-subj", "/CN=rig", "-addext", f"subjectAltName={names}"]
    subprocess.run(["openssl", *request, "-keyout", tmp_path / "key", "-out", tmp_path / "certificate"], check=True)
    return tmp_path / "certificate"


@contextmanager
def running_mirror(certificate):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, certificate.with_name("key"))
    handler = partial(Mirror, directory=CACHE / "mirror")
    with ExitStack() as stack:
        plain, secure = (stack.enter_context(ThreadingHTTPServer((CLIENT_IP, port), handler)) for port in (80, 443))
        secure.socket = tls.wrap_socket(secure.socket, server_side=True)
        for server in (plain, secure):
            threading.Thread(target=server.serve_forever, daemon=True).start()
            stack.callback(server.shutdown)
        yield


@pytest.mark.full
def test_a_bare_machine_gets_what_tasks_assume_once_it_reaches_a_mirror(lab, certificate):
    host, home = lab.hosts[2], "/home/cloud"
    node = Node("ssh", host.address("cloud").to_json(), host.ip, "/usr/bin/python3", home, f"{home}/agent")
    script = boot_script(Boot("cloud", tools=frozenset({"conda", "docker", "uv"})))
    setup = "conda create --quiet --yes --offline --name train"
    run = """
        set -e
        sudo -n true; git --version; rsync --version; fusermount3 --version; pip --version; uv --version; docker ps
        echo "first $(command -v python)"; conda activate train; echo "then $CONDA_PREFIX"
    """
    host.run(STRIP, "root", certificate.read_text())
    try:
        host.run("printf '#!/bin/sh\\nexit 100' >/usr/local/sbin/apt-get; chmod +x /usr/local/sbin/apt-get", "root")
        host.attempt("bash -s", "root", boot_script(Boot("cloud", tools=frozenset({"uv"}))))
        assert "uv is not available" in host.attempt(shlex.join(BOOT_CHECK)).stderr
        host.run("rm -f /usr/local/sbin/apt-get", "root")  # It stood for a mirror that is down, without the retries.

        with running_mirror(certificate):
            host.run("bash -s", "root", script)
        host.run("skyiac-boot", "root")  # As at the next boot, which needs no mirror.

        install.install([node], Settings("vm", "ssh"))
        with Client(node) as client:
            (job,) = client.wait([client.submit(JobSpec(run, setup=setup))])
            log = b"".join(client.logs(job.id)).decode()
        install.uninstall([node])
        assert job.status == "SUCCEEDED", log
        assert "first /opt/conda/bin/python\nthen /opt/conda/envs/train\n" in log
    finally:
        made = "/etc/systemd/system/skyiac-boot.service /opt/conda /usr/local/sbin/skyiac-boot /usr/local/bin/uv*"
        host.attempt(f"systemctl disable skyiac-boot; rm -rf {made}", "root")
