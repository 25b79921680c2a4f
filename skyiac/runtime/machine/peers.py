"""SSH between the nodes of a cluster on a pool, for `mpirun` and similar launchers.

Each node has a key with one line in its account's `authorized_keys`. That line's forced command enters the node, with
its home, GPUs and container. OpenSSH ignores `HOME`, so outgoing connections use an `ssh` wrapper on the node's PATH.
"""

from __future__ import annotations

import os
import re
import shlex
import shutil
import sys
from contextlib import suppress
from typing import Any, Mapping, Sequence

from skyiac.runtime.directory import AgentDirectory, read_text, write_durably
from skyiac.runtime.programs import account_home, locked, name_for_path

Peer = Mapping[str, Any]
"""A node's `names`, `ip`, `port`, `user`, `home`, `host_keys` as `known_hosts` lines, and `private_key`."""

_SSH_DIR = ".skyiac-ssh"
_ON_PATH = f'PATH=~/{_SSH_DIR}/bin:"$PATH"\n'
# Wraps OpenSSH's ssh, scp and sftp. For a host that is not a peer, it changes nothing.
_CLIENT = rf"""#!/bin/bash
own=${{0%/bin/*}} name=${{0##*/}}
real=$(type -aP "$name" | grep -vF -m 1 /{_SSH_DIR}/) || {{ echo "$name: command not found" >&2 && exit 127; }}
[[ $name == ssh ]] || exec "$real" -S "$own/bin/ssh" "$@"
[[ $("$real" -F "$own/config" -G "$@" 2>&1 </dev/null) != *"/{_SSH_DIR}/"*.known* ]] || set -- -F "$own/config" "$@"
exec "$real" "$@"
"""


def join(agent_dir: str, home: str, public_key: str, peers: Sequence[Peer]) -> None:
    own = f"{home}/{_SSH_DIR}"
    os.makedirs(f"{own}/bin", exist_ok=True)
    for name in ("ssh", "scp", "sftp"):
        write_durably(f"{own}/bin/{name}", _CLIENT.encode())
        os.chmod(f"{own}/bin/{name}", 0o755)
    entries = (_entry(f"{own}/{rank}", peer) for rank, peer in enumerate(peers))
    write_durably(f"{own}/config", "".join(entries).encode())
    if _ON_PATH not in (bashrc := read_text(f"{home}/.bashrc") or ""):
        write_durably(f"{home}/.bashrc", (_ON_PATH + bashrc).encode())

    shell = shlex.join([sys.executable, "-I", "-S", AgentDirectory(agent_dir).zipapp, "shell", agent_dir])
    first = shlex.quote(_link_head_path(os.path.dirname(peers[0]["home"]), os.path.dirname(home)) + "cd; ")
    script = f'first={first}\nexec {shell} "${{TERM:-dumb}}" ${{SSH_ORIGINAL_COMMAND:+"$first$SSH_ORIGINAL_COMMAND"}}\n'
    write_durably(f"{own}/enter", script.encode())
    # From where sshd starts it, the path needs no quoting, which differs between login shells.
    entry_script = os.path.relpath(f"{own}/enter", account_home())
    _set_authorized_key(agent_dir, f'restrict,pty,command="sh {entry_script}" {public_key}')


def leave(agent_dir: str, home: str) -> None:
    if os.access(_authorized_keys(), os.R_OK):
        _set_authorized_key(agent_dir, None)
    shutil.rmtree(f"{home}/{_SSH_DIR}", ignore_errors=True)


def _link_head_path(head: str, own: str) -> str:
    """A command that links the head's directory to this node's, since `mpirun` starts every rank at its own path.

    It runs inside the node, so that it also works in a container.
    """
    if head == own or os.path.dirname(head) != os.path.dirname(own):
        return ""
    return f"ln -sT -- {shlex.join([os.path.basename(own), head])} 2>/dev/null; "


def _entry(stem: str, peer: Peer) -> str:
    write_durably(f"{stem}.key", peer["private_key"].encode())
    write_durably(f"{stem}.known", "".join(f"{line}\n" for line in peer["host_keys"]).encode())
    settings = {
        "HostName": _quoted(peer["ip"].replace("%", "%%")),
        "Port": peer["port"],
        "User": _quoted(peer["user"]),
        "IdentityFile": _quoted(f"{stem}.key".replace("%", "%%")),
        "UserKnownHostsFile": _quoted(f"{stem}.known".replace("%", "%%")),
        "StrictHostKeyChecking": "yes" if peer["host_keys"] else "accept-new",
        "IdentitiesOnly": "yes",
    }
    names = " ".join(map(_quoted, dict.fromkeys([peer["ip"], *peer["names"]])))
    return "".join([f"Host {names}\n", *(f"  {name} {value}\n" for name, value in settings.items())])


def _quoted(text: str) -> str:
    return '"{}"'.format(re.sub(r'(["\\])', r"\\\1", text))


def _authorized_keys() -> str:
    return os.path.realpath(f"{account_home()}/.ssh/authorized_keys")


def _set_authorized_key(agent_dir: str, line: str | None) -> None:
    """Set or remove the node's line. It goes first, so that removing it restores the file, however that ended."""
    comment = f" {name_for_path(agent_dir)}\n".encode()
    path = _authorized_keys()
    with locked(account_home()):
        before, mode = b"", 0o600
        with suppress(FileNotFoundError), open(path, "rb") as file:
            before, mode = file.read(), os.stat(path).st_mode & 0o777
        others = [old for old in before.splitlines(keepends=True) if not old.endswith(comment)]
        after = b"".join([line.encode() + comment, *others] if line else others)
        if after == before:
            return
        if after:
            os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
            write_durably(path, after)
            os.chmod(path, mode)
        else:
            os.unlink(path)
            with suppress(OSError):
                os.rmdir(os.path.dirname(path))
