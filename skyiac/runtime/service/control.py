"""What a client asks of the front on this node."""

from __future__ import annotations

from skyiac.runtime import wire
from skyiac.runtime.service.files import FrontDirectory, store
from skyiac.runtime.wire import Message

_TIMEOUT = 45


def configure(agent_dir: str, config: Message) -> Message:
    directory = FrontDirectory(agent_dir)
    directory.create()
    store(directory.config, config)
    return _ask(directory, "configure")


def report(agent_dir: str) -> Message:
    return _ask(FrontDirectory(agent_dir), "report")


def _ask(directory: FrontDirectory, op: str) -> Message:
    try:
        with wire.dial(directory.socket, _TIMEOUT) as front:
            front.sendall(wire.encode({"protocol": wire.PROTOCOL, "op": op}))
            reply, _ = wire.receive(front)
    except (FileNotFoundError, ConnectionError):
        return {"problem": "the front's process is not running"}
    except OSError as error:
        return {"problem": f"the front's process does not answer: {error}"}
    return {"problem": reply["error"]["message"]} if "error" in reply else reply
