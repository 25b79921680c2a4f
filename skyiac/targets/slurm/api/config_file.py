"""Reads `~/.slurm/config`, which is in OpenSSH's format and has a `Host` for each cluster's login node."""

import re
from pathlib import Path

from skyiac.errors import SkyiacError
from skyiac.remote.openssh import SshAddress, stored_file

NAME = "~/.slurm/config"

_HOST_LINE = re.compile(r"^[ \t]*host[ \t=]+([^#\n]*)", re.IGNORECASE | re.MULTILINE)


def exists() -> bool:
    return Path(NAME).expanduser().is_file()


def addresses() -> dict[str, SshAddress]:
    """Return the address of each cluster by its name. A pattern only gives settings to others."""
    try:
        text = Path(NAME).expanduser().read_text("utf-8-sig") if exists() else ""
    except (OSError, UnicodeDecodeError) as error:
        raise SkyiacError("bad-ssh-config", f"{NAME} cannot be read: {error}", "save it as UTF-8 text") from None
    words = (word.strip('"') for line in _HOST_LINE.findall(text) for word in line.split())
    names = [word for word in words if not set(word) & set("*?!")]
    # OpenSSH gets a copy, since it refuses a byte order mark.
    return {name: SshAddress(name, config_file=stored_file("configs", text), may_prompt=True) for name in names}
