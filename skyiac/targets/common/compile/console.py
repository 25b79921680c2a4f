"""Lines that a node prints on its console. The cloud keeps them in a log, which needs no permission to write."""

import re
import shlex

STATUS_PREFIX = "skyiac-mark"
HOST_KEY_PREFIX = "skyiac-host-key"

PRINT_STATUS = f"""printf '\\n{STATUS_PREFIX} %s\\n' "$SKYIAC_MARK\""""
"""A command that prints the status report. The first line break ends whatever else was being written."""


def print_host_key(path: str) -> str:
    """Return a command that prints a host key. `path` is that of the public half of an Ed25519 key."""
    return f"""printf '\\n{HOST_KEY_PREFIX} %s\\n' "$(cat {path})\""""


def print_queue(prefix: str) -> str:
    """Return a command that prints the head's jobs and logs. A size limit may follow it."""
    return f'"$SKYIAC_PYTHON" -I -S "$SKYIAC_AGENT_DIR/agent.pyz" print-queue "$SKYIAC_AGENT_DIR" {prefix}'


def run_python(program: str, *arguments: str) -> str:
    """Return a command that runs `program` with the agent's Python, which every node has."""
    return f'"$SKYIAC_PYTHON" -I -S -c {shlex.join([program, *arguments])}'


def status_in(line: str) -> str:
    return line.partition(STATUS_PREFIX)[2].strip()


def host_key_in(line: str) -> str | None:
    found = re.search(f"{HOST_KEY_PREFIX} (ssh-ed25519 [A-Za-z0-9+/]{{68}})", line)
    return found[1] if found else None
