"""The user data of a VM. Whoever may read the VM can read it, so it holds no secret."""

import json

from skyiac.targets.common.compile.console import print_host_key
from skyiac.targets.common.compile.vm.guest import Guest

LONGEST = 32_768
"""The most characters of user data that Nebius accepts."""
_SCRIPT = "/var/lib/skyiac/first-boot"


def user_data(guest: Guest, public_key: str) -> str:
    """Return a VM's user data. cloud-init runs the boot script once, and from then on it starts itself at each boot."""
    user = {
        "name": guest.user,
        "shell": "/bin/bash",
        "sudo": "ALL=(ALL) NOPASSWD:ALL",
        "ssh_authorized_keys": [public_key],
    }
    config = {
        "users": [user],
        "write_files": [{"path": _SCRIPT, "permissions": "0700", "content": guest.boot_script}],
        "runcmd": [f"{print_host_key('/etc/ssh/ssh_host_ed25519_key.pub')} >/dev/console", [_SCRIPT]],
    }
    return f"#cloud-config\n{json.dumps(config)}\n"  # JSON is YAML, with no dialect to get wrong.
