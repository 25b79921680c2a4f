"""The files of a front or a gateway. They hold secrets, and are open to their owner alone."""

from __future__ import annotations

import json
import os
import re
from typing import NamedTuple

from skyiac.runtime.directory import read_text, write_durably
from skyiac.runtime.wire import Message

FORMAT = 1
_PEM_BLOCK = re.compile(r"-----BEGIN [A-Z0-9 ]+-----[A-Za-z0-9+/=\s]+-----END [A-Z0-9 ]+-----")


class FrontDirectory:
    def __init__(self, agent_dir: str) -> None:
        self.path = f"{agent_dir}/front"
        self.config = f"{self.path}/config.json"
        """The latest config that a client sent."""
        self.applied = f"{self.path}/applied.json"
        """The latest config that could be put into effect."""
        self.state = f"{self.path}/state.json"
        self.socket = f"{self.path}/control.sock"

    def create(self) -> None:
        os.makedirs(self.path, 0o700, exist_ok=True)


class GatewayDirectory:
    def __init__(self, agent_dir: str) -> None:
        self.path = f"{agent_dir}/gateway"
        self.identity = f"{self.path}/identity.json"
        """What a rotation has given it in place of its job's secret."""
        self.socket = f"{self.path}/control.sock"

    def create(self) -> None:
        os.makedirs(self.path, 0o700, exist_ok=True)


def store(path: str, content: Message) -> None:
    write_durably(path, json.dumps({"format": FORMAT, "content": content}).encode())


def load(path: str) -> Message | None:
    """What `store` wrote, or None if that is missing, damaged or of a later format."""
    try:
        document = json.loads(read_text(path) or "")
        content: Message = document["content"]
        return content if document["format"] == FORMAT else None
    except (ValueError, KeyError, TypeError):
        return None


def pem_blocks(text: str) -> list[str]:
    """The keys and certificates in `text`, without what is around them, in which Caddy would expand placeholders."""
    return [f"{block}\n" for block in _PEM_BLOCK.findall(text)]


class Identity(NamedTuple):
    """One end of the connections between a front and its gateways."""

    own: str
    """Its key and certificate, as PEM."""
    peer: str
    """The one certificate that it trusts, or two during a rotation, as PEM."""

    @classmethod
    def parse(cls, bundle: str) -> Identity:
        blocks = pem_blocks(bundle)
        if len(blocks) not in (3, 4):
            raise ValueError("its identity is not a key and two certificates")
        return cls(blocks[0] + blocks[1], "".join(blocks[2:]))
