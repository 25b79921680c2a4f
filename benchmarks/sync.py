"""File sync against rsync, over one shared SSH connection to a host of the rig. Needs root on Debian."""

import os
import random
import resource
import shlex
import shutil
import statistics
import subprocess
import threading
import time
from contextlib import suppress

import psutil

from benchmarks.figures import Figure
from skyiac.client.agent import Settings
from skyiac.client.client import Client
from skyiac.client.install import install, uninstall
from skyiac.client.versions import Sender, Source
from skyiac.filetree.tree import FileTree
from skyiac.home import skyiac_home
from skyiac.remote.node import Node
from skyiac.remote.openssh import ssh_command, trusted_keys
from skyiac.remote.ssh import SshTransport
from tests.rig.hosts.lab import running_lab

FILES, ROUNDS, LARGE_BYTES = 10_000, 7, 2 * 10**9
GITIGNORE = "__pycache__/\n*.py[cod]\n*.egg-info/\n.venv/\nbuild/\ndist/\n*.log\nwandb/\n*.ckpt\n.DS_Store\n"


def make_workdir(root):
    """500 directories, and files of about 6 KB on average, as in a large repository."""
    chance = random.Random(0)
    for number in range(FILES):
        path = root / f"package{number % 25}" / f"module{number % 500}" / f"file{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(chance.randbytes(int(chance.lognormvariate(8, 1.2))))
    (root / ".gitignore").write_text(GITIGNORE)


def seconds(action, *arguments):
    start = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - start


def sync(node, tree, destination):
    with Client(node) as client:
        Sender(client, [node], {}).send_task([Source(tree, destination)])


def new_node(address, host, name):
    """With an agent of its own, whose store is empty."""
    home = f"/home/alice/{name}"
    node = Node("ssh", address.to_json(), host.ip, "/usr/bin/python3", home, f"{home}/agent")
    install([node], Settings("sync", "ssh"))
    return node


def compare(nodes, address, source):
    def ours(number):
        if case == "cold":  # Every file is hashed, as on a first `up`.
            shutil.rmtree(skyiac_home() / "cache/snapshots", ignore_errors=True)
        sync(nodes[number], FileTree(source, workdir=True), "~/sky_workdir")

    def rsync(name):
        shell = shlex.join(ssh_command(address, "-T")[:-2])
        argv = ["rsync", "-a", "--filter=:- .gitignore", "-e", shell, f"{source}/", f"{address.host}:rsync-{name}"]
        subprocess.run(argv, check=True)

    for case in ("cold", "unchanged"):
        times = {ours: [], rsync: []}
        for number in range(ROUNDS):
            for tool in (ours, rsync) if number % 2 else (rsync, ours):
                times[tool].append(seconds(tool, number))
        mine, theirs = map(statistics.median, times.values())
        yield Figure(f"sync of {FILES:,} files, {case} / rsync", mine / theirs, f"{mine:.2f} s / {theirs:.2f} s", 1.25)


def send_large_file(node, lab, path):
    with path.open("wb") as file:
        file.truncate(LARGE_BYTES)
    sending, peak = threading.Thread(target=sync, args=(node, FileTree(path), "~/large")), 0
    sending.start()
    while sending.is_alive():
        for process in psutil.Process(lab.pid).children(recursive=True):
            with suppress(psutil.Error):
                peak = max(peak, process.memory_info().rss if {"files", "check-out"} & set(process.cmdline()) else 0)
        sending.join(0.2)
    assert lab.hosts[0].run("stat -c %s ours-0/large", "alice") == f"{LARGE_BYTES}\n"
    here = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    basis = f"{here:.0f} MB here, {peak / 1e6:.0f} MB on the node"
    return Figure("memory for a file of 2 GB, in MB", here + peak / 1e6, basis, at_most=150)


def measure(scratch):
    os.environ["SKYIAC_HOME"] = str(scratch / "home")
    with running_lab() as lab:
        host = lab.hosts[0]
        SshTransport(host.address()).run(["true"])
        address = host.address(host_keys=trusted_keys(host.address()))
        nodes = [new_node(address, host, f"ours-{number}") for number in range(ROUNDS)]
        make_workdir(scratch / "workdir")
        yield from compare(nodes, address, scratch / "workdir")
        yield send_large_file(nodes[0], lab, scratch / "large")
        uninstall(nodes)
        SshTransport(address).disconnect()
