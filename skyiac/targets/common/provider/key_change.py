"""Has a node take the SSH key that a rotation has made, and refuse the earlier ones. Each step can be run again."""

import time
from collections.abc import Sequence
from dataclasses import replace

from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat, load_ssh_private_key

from skyiac.client import install
from skyiac.errors import SkyiacError
from skyiac.remote.node import Node
from skyiac.remote.openssh import SshAddress
from skyiac.remote.ssh import SshTransport
from skyiac.remote.transport import UnreachableError

# Each edit takes effect whole or not at all, so that a full disk locks nobody out. A login starts in the home.
_ADD = 'umask 077 && { grep "" "$1" && echo "$2"; } >"$1.new" && mv "$1.new" "$1"'
_REMOVE = 'umask 077 && grep -vF -- "$2" "$1" >"$1.new" && mv "$1.new" "$1"'


def await_key(address: SshAddress, earlier: Sequence[str], authorized_keys: str, timeout: float) -> None:
    """Wait until the node has booted and takes the key of `address`, and none of the `earlier` private keys."""
    if not earlier:
        return SshTransport(address).await_boot(timeout)
    assert address.private_key
    if (accepted := _await_any(address, earlier, timeout)) != address:
        _edit(accepted, _ADD, authorized_keys, _public(address.private_key))
        SshTransport(accepted).disconnect()
    # With the new key, which proves that it works before the last of the others goes.
    return _edit(address, _REMOVE, authorized_keys, "\n".join(map(_public, earlier)))


def end_other_logins(node: Node, peers: Sequence[str]) -> None:
    """A connection outlives its key, and one that a controller shares never falls idle."""
    install.call(node, "machine.ssh_logins:end_others", peers=list(peers))


def _await_any(address: SshAddress, earlier: Sequence[str], timeout: float) -> SshAddress:
    deadline = time.monotonic() + timeout
    while True:
        for candidate in (address, *(replace(address, private_key=key) for key in earlier)):
            try:
                SshTransport(candidate).run(["true"])
                return candidate
            except UnreachableError as error:
                if error.code == "host-key-changed" or time.monotonic() > deadline:
                    raise
                if error.code != "login-refused":
                    break
        time.sleep(2)


def _edit(address: SshAddress, script: str, file: str, keys: str) -> None:
    if (ended := SshTransport(address).run(["sh", "-c", script, "sh", file, keys])).code:
        raise SkyiacError("node-failed", f"cannot change {file} on {address.host}: {ended.stderr.strip()}")


def _public(private_key: str) -> str:
    key = load_ssh_private_key(private_key.encode(), None).public_key()
    return key.public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()
