"""Scripts for jobs that use a known amount of CPU time or memory."""

import shlex
import sys

import psutil

MIB = 1 << 20


def python(code):
    return shlex.join([sys.executable, "-I", "-S", "-c", f"import mmap, os, time\n{code}"])


def spin(seconds):
    return python(f"while time.process_time() < {seconds}: pass")


def hold(mib, seconds=1000):
    return python(f"data = b'x' * ({mib} << 20); print('held', flush=True); time.sleep({seconds})")


def grow(up_to_mib, *, pause=0.0):
    """Takes 4 MiB at a time. The bound keeps the machine safe if a test's limit does not hold."""
    return python(f"data = [(b'x' * (4 << 20), time.sleep({pause})) for _ in range({up_to_mib // 4})]")


def samplers_of(cluster, rank=0):
    def is_sampler(process):
        try:
            return "sample" in process.cmdline()
        except psutil.NoSuchProcess:
            return False

    return list(filter(is_sampler, psutil.Process(cluster.pid("supervisor", rank)).children()))
