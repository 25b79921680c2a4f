"""A real systemd that delegates a cgroup v2 with its memory controller.

This machine's kernel may have that controller on v1, so it runs in a virtual machine with no network.
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.rig.hosts.lab import CACHE
from tests.support.files import write_files
from tests.support.pages import ROOT

KERNEL = CACHE.parent / "agent"
MODULES = ("virtio_pci", "9pnet_virtio", "9p", "overlay")
SHARED = (ROOT, sys.prefix, sys.base_prefix)
INIT = f"""#!/busybox sh
set -e
/busybox mkdir -p /bin /lower /upper /work /new
/busybox --install -s /bin
for module in $(cat /modules); do insmod /$module; done
share() {{ mkdir -p "$2"; mount -t 9p -o trans=virtio,ro,cache=loose,msize=512000 "$1" "$2"; }}
share share0 /lower
mount -t tmpfs tmpfs /upper
mkdir /upper/files /upper/work
mount -t overlay -o lowerdir=/lower,upperdir=/upper/files,workdir=/upper/work overlay /new
{"; ".join(f"share share{number} '/new{path}'" for number, path in enumerate(SHARED, 1))}
cp -r /etc /new
chmod 755 /new/root
exec switch_root /new /lib/systemd/systemd
"""
CHECKS = f"{sys.executable} -B -m tests.rig.agent.in_virtual_machine"
UNIT = f"""[Unit]
Wants=dbus.socket
SuccessAction=poweroff-immediate
FailureAction=poweroff-immediate
[Service]
Type=oneshot
WorkingDirectory={ROOT}
ExecStart=useradd --uid 1000 --create-home tester
ExecStart=setpriv --reuid 1000 --regid 1000 --init-groups --reset-env {CHECKS}
ExecStart={CHECKS}
StandardOutput=tty
"""


def in_load_order(names):
    """The files of these modules, each after those that it needs, which differ from kernel to kernel."""
    files = []
    for name in names:
        file = next(KERNEL.rglob(f"{name}.ko"))
        needed = re.search(rb"\bdepends=([\w,]*)", file.read_bytes())[1].decode()
        files += [*in_load_order(filter(None, needed.split(","))), file]
    return list(dict.fromkeys(files))


@pytest.mark.full
@pytest.mark.timeout(900)
def test_where_systemd_delegates_a_job_that_names_its_memory_has_a_cgroup(tmp_path):
    modules = in_load_order(MODULES)
    files = {
        "init": INIT,
        "modules": " ".join(module.name for module in modules),
        "etc/systemd/system/checks.service": UNIT,
        "etc/sudoers.d/tester": "tester ALL=(ALL) NOPASSWD: ALL\n",
        "etc/hosts": "127.0.0.1 localhost guest\n",
        "etc/hostname": "guest\n",
    }
    root = write_files(tmp_path / "root", files)
    (root / "init").chmod(0o755)
    for path in (shutil.which("busybox"), *modules):
        shutil.copy(path, root)
    subprocess.run("busybox find . | busybox cpio -o -H newc >../initrd", shell=True, cwd=root, check=True)
    command = ["qemu-system-x86_64", "-accel", "tcg", "-cpu", "max", "-m", "1500"]
    command += ["-nic", "none", "-nographic", "-no-reboot"]
    command += ["-kernel", next(KERNEL.glob("boot/vmlinuz-*")), "-initrd", tmp_path / "initrd"]
    command += ["-append", "console=ttyS0 loglevel=1 panic=-1 mitigations=off systemd.unit=checks.service"]
    for number, path in enumerate((CACHE / "tree", *map(Path, SHARED))):
        command += ["-virtfs", f"local,path={path},mount_tag=share{number},security_model=none,readonly=on"]
    ended = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", check=True
    )
    assert "passed as 1000" in ended.stdout, ended.stdout
    assert "passed as 0" in ended.stdout, ended.stdout
