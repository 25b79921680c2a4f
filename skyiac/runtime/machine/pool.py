"""A host of an SSH pool, as the other nodes of its cluster see it."""

from __future__ import annotations

import os
import socket
from typing import Any

from skyiac.runtime.machine import claims


def introduce() -> dict[str, Any]:
    """This host's names, SSH port and user, which `peers.join` needs besides its address and keys."""
    hostname, port = socket.gethostname(), os.environ["SSH_CONNECTION"].split()[3]
    return {"names": [hostname, hostname.partition(".")[0]], "port": int(port), "user": claims.user_name()}
