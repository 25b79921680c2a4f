"""Gathers what only a service needs: its certificate, and the config of its front."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from skyiac.compiler.diagnostics import Diagnostics
from skyiac.compiler.front.config import to_config
from skyiac.compiler.front.encoding import MAX_BYTES
from skyiac.compiler.front.layers import Layer, stack
from skyiac.compiler.front.serving import NOT_A_SERVICE
from skyiac.compiler.model.config import Config
from skyiac.compiler.model.service import Tls
from skyiac.compiler.tree import Node
from skyiac.filetree import secret_files

Secrets = Mapping[str, str | None]

_FIXES = {
    "keyfile": "give a PEM file with an unencrypted private key",
    "certfile": "give a PEM file with the certificate, followed by its chain",
}


def shared_config(tree: Node, layers: Sequence[Layer]) -> Config:
    """Return the config of `tree`, with the other layers' values for the keys that the task's own layer sets.

    It starts from `tree`, which has the changes of policy code.
    """
    others, own = [], Node({})
    for layer in layers:
        own = layer.node if layer.level == "task" else own
        chooses_workspace = layer.node.drop(*layer.node.entries.keys() - {"active_workspace"})
        others.append(Layer("task", chooses_workspace) if layer.level == "task" else layer)
    beneath = stack(others, Diagnostics())
    for path in {path[:2] for path, _ in own.leaves()}:
        node = beneath.get(*path)
        tree = tree.put(path, node) if node else tree.prune(path.__eq__)
    return to_config(tree, Diagnostics())


def read_tls(tls: Tls, cwd: Path, secrets: Secrets, diagnostics: Diagnostics) -> str | None:
    """Return the key and the certificate chain as one PEM text, unless a problem is reported."""
    from cryptography import x509  # Few files have `tls`, and this takes a while to import.
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives import serialization

    def report(key: str, problem: str, hint: str | None = None) -> None:
        diagnostics.warning(tls.span(key), NOT_A_SERVICE, f"`{getattr(tls, key)}` {problem}", hint or _FIXES[key])

    reading = "keyfile"
    try:
        key = serialization.load_pem_private_key(_read(_path(tls.keyfile, cwd, secrets)), password=None)
        reading = "certfile"
        chain = x509.load_pem_x509_certificates(_read(_path(tls.certfile, cwd, secrets)))
        is_pair = key.public_key() == chain[0].public_key()
    except OSError as error:
        hint = "a relative path starts from the current directory, not the file's"
        report(reading, f"cannot be read: {error.strerror}", hint)
    except TypeError:
        report(reading, "is encrypted", "decrypt it with `openssl pkey`")
    except (ValueError, UnsupportedAlgorithm):
        report(reading, f"holds no {'private key' if reading == 'keyfile' else 'certificate'} in PEM")
    else:
        if is_pair:
            pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
            parts = [key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)]
            return b"".join(parts + [each.public_bytes(pem) for each in chain]).decode()
        report("keyfile", f"is not the key of the first certificate in `{tls.certfile}`", "give the matching pair")
    return None


def keep_key_here(tls: Tls, cwd: Path, secrets: Secrets) -> None:
    """Leave the key's file out of every upload."""
    secret_files.remember([_path(tls.keyfile, cwd, secrets)])


def _path(name: str, cwd: Path, secrets: Secrets) -> Path:
    """Return the path with its secrets filled in. The plan and the messages have it as it was written."""
    return cwd / os.path.expanduser(re.sub(r"\$\{(\w+)\}", lambda at: secrets.get(at[1]) or at[0], name))


def _read(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(MAX_BYTES)
