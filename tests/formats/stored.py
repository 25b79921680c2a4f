"""What each release stored. A release's directory is never edited: `tests/formats/make` adds another."""

import asyncio
import hashlib
import re
import shutil
import socket
from base64 import b64decode, b64encode
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from unittest.mock import patch

import pulumi
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from skyiac.compiler.plan import Plan
from skyiac.components.planned import PlannedCluster, PlannedVolume, Wiring
from skyiac.targets.kubernetes.api.client import Api
from skyiac.targets.local.provider.environment import base_python

RELEASES = sorted(Path(__file__).parent.glob("v[0-9]*"))
MADE_IN = Path("/srv/user")


def restore(release, directory):
    """Gives `directory` the release's `home` and `work`, as if they had been made there. Its nodes are gone."""

    def moved(text):
        text = re.sub(r"/srv/python/bin/python[0-9.]*", base_python(), text).replace(str(MADE_IN), str(directory))
        return text.replace('"machine": "laptop"', f'"machine": "{socket.gethostname()}"')

    for part in ("home", "work"):
        shutil.copytree(release / part, directory / part, dirs_exist_ok=True)
    passphrase = (release / "home" / "passphrase").read_bytes()
    for path in (directory / "home").rglob("*.json"):
        path.write_text(_edit_secrets(moved(path.read_text()), passphrase, moved))
    (notes,) = (directory / "home" / "backends").iterdir()
    notes.rename(notes.with_name(hashlib.sha256(f"file://{directory}/home/state".encode()).hexdigest()[:16]))


def _edit_secrets(state, passphrase, edit):
    def again(secret):
        cipher = _cipher(passphrase, re.search(r'"salt": "v1:([^:]+)', state)[1])
        nonce, content = b64decode(secret[1]), b64decode(secret[2])
        edited = edit(cipher.decrypt(nonce, content, None).decode()).encode()
        return f'"ciphertext": "v1:{secret[1]}:{b64encode(cipher.encrypt(nonce, edited, None)).decode()}"'

    return re.sub(r'"ciphertext": "v1:([^:]+):([^"]+)"', again, state)


@cache
def _cipher(passphrase, salt):
    """That of Pulumi's passphrase provider."""
    return AESGCM(hashlib.pbkdf2_hmac("sha256", passphrase, b64decode(salt), 1_000_000))


def lost(stored, opened, path=""):
    """The paths of whatever `stored` holds and `opened` lacks, or has another value for."""
    if isinstance(stored, dict) and isinstance(opened, dict):
        return [each for key in stored for each in lost(stored[key], opened.get(key, ...), f"{path}.{key}")]
    if isinstance(stored, list) and isinstance(opened, list | tuple) and len(stored) == len(opened):
        return [each for pair in zip(stored, opened, strict=True) for each in lost(*pair, f"{path}[]")]
    return [] if stored == opened else [path]


def resources_of(plan, volume):
    """The type and name of each resource. If one changed without an alias, an upgrade would replace the resource."""
    found = []

    class Recorder(pulumi.runtime.Mocks):
        def new_resource(self, args):
            found.append(f"{args.typ} {args.name}")
            return None, {}

        def call(self, args):
            return {}

    @pulumi.runtime.test
    def program():
        handle = PlannedVolume(volume.name, volume, "0123456789ab").handle
        if isinstance(plan, Plan):
            PlannedCluster(plan.name, plan, Wiring("0123456789ab", volumes={volume.physical_name: handle}))

    def run():
        asyncio.set_event_loop(loop := asyncio.new_event_loop())
        pulumi.runtime.set_mocks(Recorder(), preview=True)
        program()
        loop.close()

    # Pulumi keeps its settings in the thread's context. Kubernetes is asked what exists, and here nothing does.
    with ThreadPoolExecutor(1) as own_context, patch.object(Api, "get", return_value=None):
        own_context.submit(run).result()
    return sorted(found)
