"""Tasks for the Slurm rig."""

from tests.support.waiting import eventually

CLUSTER, FILE = "train", "task.yaml"

_CHECKPOINTS = """
import os, signal, sys

if os.path.exists("checkpoint"):
    print("resumed:", open("checkpoint").read(), "with", os.environ["TOKEN"][::-1], open("data.txt").read())
    sys.exit(0)
signal.signal(signal.SIGTERM, print)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
print("training")
senders = [signal.sigwaitinfo([signal.SIGTERM]).si_uid]
while more := signal.sigtimedwait([signal.SIGTERM], 2):
    senders.append(more.si_uid)
count = senders.count(os.getuid()) + (0 in senders)  # Slurm itself may send two.
with open("checkpoint", "w") as file:
    file.write(f"saved after {count} signal")
"""
SECRET = ("--secret", "TOKEN=canary-7")
RESUMED = "resumed: saved after 1 signal with 7-yranac tokens"


def write_task(skyiac, partition="gpu", *, resources=None, slurm=None, name=CLUSTER, **keys):
    resources = {"infra": f"slurm/lab/{partition}", "accelerators": "H100:1", **(resources or {})}
    task = {"name": name, "resources": resources, **keys} | ({"config": {"slurm": slurm}} if slurm else {})
    return skyiac.write(FILE, task)


def write_checkpointing_task(skyiac, partition, **keys):
    """Its job needs a checkpoint from its grace period, a secret and its files to succeed in its second attempt."""
    skyiac.write("code/train.py", _CHECKPOINTS)
    skyiac.write("code/data.txt", "tokens")
    return write_task(skyiac, partition, workdir="code", secrets={"TOKEN": None}, run="python train.py", **keys)


def await_output(site, text, times=1, timeout=120):
    """Reads the logs from the shared home, so that no client is connected."""

    def count():
        logs = site.home().glob(".skyiac-slurm/clusters/*/nodes/0/agent/logs/*/*")
        return sum(path.read_bytes().count(text.encode()) for path in logs if path.is_file())

    eventually(lambda: count() >= times, timeout)


def status(skyiac):
    found = skyiac.clusters()[CLUSTER]
    return f"{found['status']}: {found['details']}"
