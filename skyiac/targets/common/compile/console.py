"""What a node says on its console. Its cloud keeps that in a log, which a node needs no permission to write."""

import re

STATUS_PREFIX = "skyiac-mark"
HOST_KEY_PREFIX = "skyiac-host-key"

PRINT_STATUS = f"""printf '\\n{STATUS_PREFIX} %s\\n' "$SKYIAC_MARK\""""
"""The first line break ends whatever else was being written there."""


def print_host_key(path: str) -> str:
    """`path` is that of the public half of an Ed25519 key."""
    return f"""printf '\\n{HOST_KEY_PREFIX} %s\\n' "$(cat {path})\""""


def status_in(line: str) -> str:
    return line.partition(STATUS_PREFIX)[2].strip()


def host_key_in(line: str) -> str | None:
    found = re.search(f"{HOST_KEY_PREFIX} (ssh-ed25519 [A-Za-z0-9+/]{{68}})", line)
    return found[1] if found else None
