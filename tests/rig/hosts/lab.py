"""Three Debian hosts with real systemd and sshd, on a network that only the tests can reach.

`tester` has passwordless sudo; the others have none. Each host claims two L4 GPUs, through a stand-in for
`nvidia-smi`. The hosts share this machine's kernel, and so its CPUs and memory.
"""

import ctypes
import os
import shlex
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

from skyiac.remote.openssh import SshAddress
from tests.support.files import write_files
from tests.support.waiting import eventually

HERE = Path(__file__).parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "skyiac-dev" / "hosts"
TOOLS = CACHE / "tools" / "bin"
CLIENT_IP = "10.201.0.1"
REGISTRY_PORT = 5000
IMAGE = "lab/debian:1"
USERS = ("tester", "alice", "bob", "guest")

_NEEDLESS_UNITS = ("e2scrub_reap.service", "mdmonitor.service", "systemd-journal-flush.service", "timers.target")
_NVIDIA_SMI = """#!/bin/sh
case "$*" in
  --query-gpu=index,uuid,memory.total,name*) printf '%s, GPU-%s, 23034, NVIDIA L4\\n' 0 a 1 b ;;
  "-q -i "*) for index in $(echo "$3" | tr , ' '); do # As on some machines, the minors run the other way.
    printf 'GPU 00000000:0%s:00.0\\n    Minor Number                          : %s\\n' "$index" $((1 - index))
  done ;;
  *) echo "the rig's nvidia-smi does not know: $*" >&2; exit 2 ;;
esac
"""


class Host:
    def __init__(self, lab, name, ip):
        self.lab, self.name, self.ip = lab, name, ip
        self.inner_ip = ip.replace(".201.", ".202.")
        """Only the other hosts have a route to it."""

    def ssh_argv(self, user="tester"):
        return ["ssh", "-F", str(self.lab.state / "ssh_config"), f"{user}@{self.ip}"]

    def address(self, user="alice", **more):
        return SshAddress(self.ip, user, **{"identity_file": str(self.lab.key), **more})

    def attempt(self, script, user="tester", stdin=""):
        """`root` is reached through sudo."""
        argv = self.ssh_argv("tester" if user == "root" else user)
        command = f"{'sudo ' if user == 'root' else ''}bash -ec {shlex.quote(script)}"
        return subprocess.run([*argv, command], input=stdin, capture_output=True, text=True, check=False)

    def run(self, script, user="tester", stdin=""):
        done = self.attempt(script, user, stdin)
        assert done.returncode == 0, f"{script!r} on {self.name}: {done.stdout}{done.stderr}"
        return done.stdout

    def disconnect(self, user):
        subprocess.run([*self.ssh_argv(user), "-O", "exit"], capture_output=True, check=False)

    def succeeds(self, script, user="tester"):
        return self.attempt(script, user).returncode == 0

    def await_boot(self):
        eventually(lambda: self.succeeds("test ! -e /run/old-boot"), 120)
        self.attempt("systemctl is-system-running --wait")

    def reboot(self, cleanly=False):
        self.attempt(f"touch /run/old-boot; systemctl reboot {'' if cleanly else '--force'}", "root")
        self.await_boot()

    def reloads(self):
        """How often a systemd has been reloaded since the boot."""
        return self.run("journalctl --boot --output=cat --identifier=systemd", "root").count("Reloading.")

    def load_image(self):
        """`IMAGE`, whose entrypoint would fail."""
        if not self.succeeds(f"docker image inspect {IMAGE}"):
            load = f"""docker import -c 'ENV FROM_IMAGE=yes' -c 'ENTRYPOINT ["false"]' - {IMAGE}"""
            with open(CACHE / "image.tar") as tar:
                subprocess.run([*self.ssh_argv(), load], stdin=tar, check=True)

    @contextmanager
    def cut_off(self, *others):
        """Drop every packet between this host and the given addresses."""
        nft = ["nsenter", f"--net=/proc/{self.lab.pid}/root/run/netns/{self.name}", "nft", "-f", "-"]
        addresses = ", ".join(others)
        rules = f"""table ip partition {{
            chain in {{ type filter hook input priority 0; ip saddr {{ {addresses} }} drop; }}
            chain out {{ type filter hook postrouting priority 0; ip daddr {{ {addresses} }} drop; }}
        }}"""
        subprocess.run(nft, input=rules, text=True, check=True)
        try:
            yield
        finally:
            subprocess.run(nft, input="delete table ip partition", text=True, check=True)


class Lab:
    def __init__(self, state):
        self.state = state
        self.key = state / "id"
        self.hosts = [Host(self, f"h{number}", f"10.201.0.1{number}") for number in (1, 2, 3)]
        self.pid = None

    def leftovers(self):
        """What skyiac has on any host, by any user. The script goes by stdin, or `ps` would list it."""
        listing = """
            find /home /root /var/tmp /etc/systemd/system /var/lib/systemd/linger -name '*skyiac*' -prune
            find /etc/needrestart -name 'skyiac-*'
            find /var/lib/systemd/linger /var/spool/cron/crontabs -type f
            ps -eo args | grep -E '[a]gent.pyz|[r]clone|[t]ail -f'
            grep rclone /proc/mounts
            grep -rs skyiac /home/*/.ssh /root/.ssh
        """
        return [line for host in self.hosts for line in host.attempt("bash", "root", listing).stdout.splitlines()]

    def write_pools(self, text):
        """As the pool file of the current `HOME`."""
        write_files(Path.home(), {".sky/ssh_node_pools.yaml": text})

    def write_pool(self, name="lab", user="alice", hosts=None):
        addresses = ", ".join(host.ip for host in hosts or self.hosts)
        self.write_pools(f"{name}:\n  user: {user}\n  identity_file: {self.key}\n  hosts: [{addresses}]\n")


@contextmanager
def running_lab():
    """Boot the hosts, and move this thread into their network until the end."""
    subprocess.run([HERE / "install"], check=True)
    with ExitStack() as stack:
        lab = Lab(Path(tempfile.mkdtemp(prefix="run-", dir=CACHE)))
        stack.callback(shutil.rmtree, lab.state)
        _configure(lab)
        cgroup = stack.enter_context(own_cgroup(lab.state.name))
        unshare = "unshare --net --mount --pid --cgroup --kill-child --mount-proc"
        launch = ["sh", "-c", f'echo $$ >"$0/cgroup.procs" && exec {unshare} "$@"', cgroup, HERE / "boot"]
        arguments = [CACHE, lab.state, *(host.name for host in lab.hosts)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        boot = stack.enter_context(subprocess.Popen(launch + arguments, start_new_session=True, **pipes))
        assert boot.stdout.readline() == b"started\n"
        lab.pid = psutil.Process(boot.pid).children()[0].pid
        stack.enter_context(in_network_of(lab.pid))
        for host in lab.hosts:
            host.await_boot()
        yield lab


def _configure(lab):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", lab.key], check=True)
    (lab.state / "ssh_config").write_text(
        f"IdentityFile {lab.key}\nIdentitiesOnly yes\nIdentityAgent none\nUserKnownHostsFile /dev/null\n"
        "StrictHostKeyChecking no\nBatchMode yes\nConnectTimeout 5\nLogLevel ERROR\nKexAlgorithms curve25519-sha256\n"
        f"ServerAliveInterval 5\nControlMaster auto\nControlPath {lab.state}/%r@%h\nControlPersist 60\n"
    )
    for host in lab.hosts:
        root = write_files(
            lab.state / host.name / "files",
            {
                "etc/hostname": f"{host.name}\n",
                "etc/hosts": f"127.0.0.1 localhost\n127.0.1.1 {host.name}\n",
                "etc/machine-id": f"{os.urandom(16).hex()}\n",
                "etc/resolv.conf": "",
                "etc/ssh/authorized_keys": lab.key.with_suffix(".pub").read_text(),
                "etc/ssh/sshd_config.d/rig.conf": "AuthorizedKeysFile .ssh/authorized_keys /etc/ssh/authorized_keys\n"
                "HostKey /etc/ssh/rig_key\nKexAlgorithms curve25519-sha256\n",  # The default costs ten times the CPU.
                "etc/sudoers.d/tester": "tester ALL=(ALL) NOPASSWD: ALL\n",
                # Ordinary ids: logind spares the shared memory of system users.
                "etc/sysusers.d/rig.conf": "".join(
                    f"u {user} {uid} - /home/{user} /bin/bash\n" for uid, user in enumerate(USERS, 1000)
                )
                + "m tester docker\n",
                "etc/tmpfiles.d/rig.conf": "".join(f"d /home/{user} 0700 {user} {user}\n" for user in USERS),
                "etc/docker/daemon.json": '{"bridge": "none", "iptables": false, "ip-forward": false, '
                f'"insecure-registries": ["{CLIENT_IP}:{REGISTRY_PORT}"]}}\n',
                "usr/local/bin/nvidia-smi": _NVIDIA_SMI,
                "usr/local/bin/nvidia-container-runtime-hook": (HERE / "nvidia_hook.py").read_text(),
                # Docker starts when its socket is first used, which spares most tests its time.
                "etc/systemd/system/multi-user.target.wants/docker.service": Path("/dev/null"),
                "etc/systemd/system/multi-user.target.wants/containerd.service": Path("/dev/null"),
                **{f"etc/systemd/system/{unit}": Path("/dev/null") for unit in _NEEDLESS_UNITS},
            },
        )
        for stand_in in (root / "usr/local/bin").iterdir():
            stand_in.chmod(0o755)
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", root / "etc/ssh/rig_key"], check=True)


@contextmanager
def own_cgroup(name):
    """The guests get cgroup v2 even on a hybrid machine: under v1 a reboot can hang."""
    mount = subprocess.check_output(["findmnt", "-fnt", "cgroup2", "-o", "TARGET"], text=True).strip()
    ours = next(line[3:] for line in Path("/proc/self/cgroup").read_text().splitlines() if line.startswith("0::"))
    cgroup = Path(mount + ours, f"skyiac-{name}")
    cgroup.mkdir()
    try:
        yield cgroup
    finally:
        eventually(lambda: subprocess.call(["find", cgroup, "-depth", "-type", "d", "-delete"]) == 0)


@contextmanager
def in_network_of(pid):
    def enter(namespace):
        assert ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), 0) == 0, os.strerror(ctypes.get_errno())

    with open("/proc/thread-self/ns/net") as ours, open(f"/proc/{pid}/ns/net") as theirs:
        enter(theirs)
        try:
            yield
        finally:
            enter(ours)
