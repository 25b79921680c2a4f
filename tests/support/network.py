import ctypes
import os
import shutil
import socket
import subprocess
from contextlib import contextmanager

_CLONE_NEWNET = 0x40000000


@contextmanager
def loopback_only():
    """Move this thread, and all that it starts, to a network of its own. Needs root.

    A process that uses gRPC can do this only once: gRPC's threads stay in the network where they started.
    """
    libc = ctypes.CDLL(None, use_errno=True)
    with open("/proc/thread-self/ns/net") as before:
        assert libc.unshare(_CLONE_NEWNET) == 0, f"this rig needs root: {os.strerror(ctypes.get_errno())}"
        try:
            ip = shutil.which("ip", path=f"{os.environ['PATH']}:/usr/sbin:/sbin")
            subprocess.run([ip, "link", "set", "lo", "up"], check=True)
            yield
        finally:
            assert libc.setns(before.fileno(), _CLONE_NEWNET) == 0


def is_open(host, port):
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex((host, port)) == 0
