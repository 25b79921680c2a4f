"""What a client asks of the front or the gateway on this node."""

from __future__ import annotations

from skyiac.runtime import wire
from skyiac.runtime.service.files import FrontDirectory, GatewayDirectory, load, store
from skyiac.runtime.wire import Message

_TIMEOUT = 45


def configure(agent_dir: str, config: Message) -> Message:
    directory = FrontDirectory(agent_dir)
    directory.create()
    store(directory.config, config)
    return _ask(directory.socket, "configure")


def report(agent_dir: str) -> Message:
    return _ask(FrontDirectory(agent_dir).socket, "report")


def set_front_identity(agent_dir: str, identity: str) -> Message:
    """A front that has no config yet gets the identity with its first."""
    config = load(FrontDirectory(agent_dir).config)
    return configure(agent_dir, {**config, "identity": identity}) if config else {"problem": None}


def set_gateway_identity(agent_dir: str, identity: str) -> Message:
    directory = GatewayDirectory(agent_dir)
    directory.create()
    store(directory.identity, {"identity": identity})
    return _ask(directory.socket, "reload", "gateway")


def _ask(socket: str, op: str, what: str = "front") -> Message:
    try:
        with wire.dial(socket, _TIMEOUT) as stream:
            stream.sendall(wire.encode({"protocol": wire.PROTOCOL, "op": op}))
            reply, _ = wire.receive(stream)
    except (FileNotFoundError, ConnectionError):
        return {"problem": f"the {what}'s process is not running"}
    except OSError as error:
        return {"problem": f"the {what}'s process does not answer: {error}"}
    return {"problem": reply["error"]["message"]} if "error" in reply else reply
