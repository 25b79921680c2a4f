"""The boot script that prepares a VM, on any cloud."""

from skyiac.targets.common.compile.boot.script import (
    BOOT_CHECK,
    Boot,
    InstanceDisks,
    NetworkDisk,
    SharedFilesystem,
    boot_script,
)

__all__ = ["BOOT_CHECK", "Boot", "InstanceDisks", "NetworkDisk", "SharedFilesystem", "boot_script"]
