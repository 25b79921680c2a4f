"""A real Slurm cluster with a login node and two compute nodes, on a network that only the tests can reach.

Each compute node claims 16 CPUs, 64,000 MB and four GPUs. There are no cgroups and no accounting, and the shared home
is a local directory. The two nodes track processes differently, to cover both ways in which Slurm signals a step:
`node1` signals every process, and `node2` only the step's own, as a site with cgroups does by default.
"""

import os
import shlex
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

from tests.rig.hosts.lab import in_network_of
from tests.support.files import write_files
from tests.support.waiting import eventually

HERE = Path(__file__).parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "skyiac-dev" / "slurm"
ADDRESSES = {"login": "10.203.0.10", "node1": "10.203.0.11", "node2": "10.203.0.12"}
USERS = ("alice", "bob", "carol")
SECOND_FACTOR = "314159"
"""What `carol` must type after her key is accepted."""
GPU_TYPE = "nvidia_h100_80gb_hbm3"

_SLURM_CONF = f"""
ClusterName=rig
SlurmctldHost=login
SlurmUser=root
StateSaveLocation=/run/slurm
SlurmdSpoolDir=/run/slurm
SlurmctldLogFile=/var/log/rig/slurmctld.log
SlurmdLogFile=/var/log/rig/%n.log
MailProg=/bin/true
Include /etc/slurm/proctrack.conf
DebugFlags=NO_CONF_HASH
TaskPlugin=task/none
GresTypes=gpu
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
ReturnToService=2
MaxArraySize=1001
# Shorter than the defaults, which only makes Slurm quicker.
AuthInfo=cred_expire=5
SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1
KillWait=8
NodeName=node[1-2] CPUs=16 RealMemory=64000 Gres=gpu:{GPU_TYPE}:4
PartitionName=DEFAULT Nodes=ALL DefMemPerCPU=1000
PartitionName=gpu Default=YES MaxTime=1-0 PriorityTier=2 PreemptMode=OFF
PartitionName=spot MaxTime=4:00:00 PreemptMode=REQUEUE
PartitionName=scavenge MaxTime=4:00:00 PreemptMode=CANCEL GraceTime=30
"""
_SSHD_CONF = """
HostKey /etc/ssh/rig_key
AuthorizedKeysFile /etc/ssh/authorized_keys
KexAlgorithms curve25519-sha256
PasswordAuthentication no
Match User carol
  PasswordAuthentication yes
  AuthenticationMethods publickey,password
"""
_NVIDIA_SMI = "#!/bin/sh\nprintf 'GPU %s: NVIDIA H100 80GB HBM3\\n' 0 1 2 3\n"


class Site:
    def __init__(self, state):
        self.state = state
        self.key = state / "id"
        self.pids = {}
        """Process 1 of each machine."""

    def home(self, user="alice"):
        return self.state / "home" / user

    def argv(self, machine="login", user="root"):
        """What runs a command there, without SSH."""
        enter = ["nsenter", "--all", f"--target={self.pids[machine]}", "env", "-i", "PATH=/usr/bin:/usr/sbin"]
        return [*enter, "setpriv", "--reset-env", "--init-groups", f"--reuid={user}", f"--regid={user}"]

    def attempt(self, script, machine="login", user="root"):
        argv = [*self.argv(machine, user), "bash", "-ec", f"cd; {script}"]
        return subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)

    def run(self, script, machine="login", user="root"):
        done = self.attempt(script, machine, user)
        assert done.returncode == 0, f"{script!r} on {machine}: {done.stdout}{done.stderr}"
        return done.stdout

    def allocations(self, fields="%i %T", user="alice"):
        return self.run(f"squeue --noheader --user={user} --format={shlex.quote(fields)}").splitlines()

    def processes(self, machine, user="alice"):
        """The user's, apart from an open SSH connection."""
        listing = self.attempt(f"ps --no-headers -u {user} -o args", machine).stdout.splitlines()
        return [line for line in listing if not line.startswith("sshd:")]

    def leftovers(self, user="alice"):
        """The user's allocations, files of skyiac and processes, anywhere."""
        files = [str(path) for path in self.home(user).glob(".skyiac-slurm/*/*")]
        for machine in ADDRESSES:
            files += self.run(f"find /tmp -mindepth 1 -maxdepth 1 -user {user}", machine).split()
        running = [line for machine in ADDRESSES for line in self.processes(machine, user)]
        return [*self.allocations("%j", user), *files, *running]

    @contextmanager
    def occupied(self, partition="gpu"):
        """Has another user take every GPU, which preempts the lower partitions. Gives the job's id once it runs."""
        options = f"--parsable --partition={partition} --nodes=2 --gres=gpu:4 --time=90 --output=/dev/null"
        job = self.run(f"sbatch {options} --wrap='sleep infinity'", user="bob").strip()
        try:
            eventually(lambda: f"{job} RUNNING" in self.allocations(user="bob"), 90)
            yield job
        finally:
            self.run(f"scancel {job}")

    def write_config(self, user="alice", home=None):
        """As `~/.slurm/config`, by default of the current `HOME`."""
        entry = f"Host lab\n  HostName {ADDRESSES['login']}\n  User {user}\n  IdentityFile {self.key}\n"
        write_files(home or Path.home(), {".slurm/config": entry})


@contextmanager
def running_site():
    """Boot the cluster, and move this thread into its network until the end."""
    subprocess.run([HERE / "install"], check=True)
    with ExitStack() as stack:
        site = Site(Path(tempfile.mkdtemp(prefix="run-", dir=CACHE)))
        stack.callback(shutil.rmtree, site.state)
        _configure(site)
        unshare = ["unshare", "--net", "--mount", "--pid", "--kill-child", "--mount-proc"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        argv = [*unshare, HERE / "boot", CACHE, site.state]
        boot = stack.enter_context(subprocess.Popen(argv, start_new_session=True, **pipes))
        assert boot.stdout.readline() == b"started\n"
        (first,) = psutil.Process(boot.pid).children()
        stack.enter_context(in_network_of(first.pid))

        def has_all_machines():
            inits = (init for wrapper in first.children() for init in wrapper.children())
            site.pids = {init.cmdline()[-1]: init.pid for init in inits}
            return site.pids.keys() == ADDRESSES.keys()

        eventually(has_all_machines)
        eventually(lambda: site.attempt("sinfo --noheader --partition=gpu --format='%D %t'").stdout == "2 idle\n")
        yield site


def _configure(site):
    def new_key(path):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)

    new_key(site.key)
    hosts = "".join(f"{address} {name}\n" for name, address in ADDRESSES.items())
    files = {
        "etc/hosts": f"127.0.0.1 localhost\n{hosts}",
        "etc/resolv.conf": "",
        "etc/rig-users": "".join(f"{user} {SECOND_FACTOR}\n" for user in USERS),
        "etc/slurm/slurm.conf": _SLURM_CONF,
        "etc/slurm/gres.conf": f"Name=gpu Type={GPU_TYPE} File=/opt/gpu[0-3]\n",
        "etc/slurm/proctrack.conf": "ProctrackType=proctrack/linuxproc\n",
        "etc/slurm/node1.conf": "ProctrackType=proctrack/linuxproc\n",
        "etc/slurm/node2.conf": "ProctrackType=proctrack/pgid\n",
        "etc/slurm/munge.key": os.urandom(64).hex(),
        "etc/ssh/rig.conf": _SSHD_CONF,
        "etc/ssh/authorized_keys": site.key.with_suffix(".pub").read_text(),
        "usr/local/bin/nvidia-smi": _NVIDIA_SMI,
    }
    write_files(site.state, files)
    (site.state / "usr/local/bin/nvidia-smi").chmod(0o755)
    new_key(site.state / "etc/ssh/rig_key")
    for name in ("home", "log", "work"):
        (site.state / name).mkdir()
