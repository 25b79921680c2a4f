"""The one script that readies a cloud VM, whichever cloud made it."""

from skyiac.targets.common.compile.boot.script import (
    BOOT_CHECK,
    Boot,
    InstanceDisks,
    NetworkDisk,
    SharedFilesystem,
    boot_script,
)

__all__ = ["BOOT_CHECK", "Boot", "InstanceDisks", "NetworkDisk", "SharedFilesystem", "boot_script"]
