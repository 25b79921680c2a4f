"""The transport to a pod: `exec` through the API server, so the pod needs no sshd and no open port."""

import os
import signal
import socket
import termios
import threading
import time
import tty
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from skyiac.remote.kubernetes.api import Api, RefusedError, path_of
from skyiac.remote.kubernetes.channel import Channel, OldProtocolError
from skyiac.remote.kubernetes.pods import PodSet
from skyiac.remote.transport import Process, Transport, UnreachableError

_RETURN_SECONDS = 60


@dataclass(frozen=True)
class PodAddress:
    """Stored in stack state. It holds no credentials: each user brings a kubeconfig with this context."""

    context: str
    namespace: str
    stateful_set: str
    rank: int
    container: str
    python: str

    @property
    def pod(self) -> str:
        return f"{self.stateful_set}-{self.rank}"

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "PodAddress":
        known = {name: value for name, value in data.items() if name in cls.__dataclass_fields__}
        known["rank"] = int(known["rank"])  # The engine keeps every number as a float.
        return cls(**known)


class PodTransport(Transport):
    def __init__(self, address: PodAddress) -> None:
        self._address = address
        self._old_protocol = False

    def spawn(self, argv: Sequence[str]) -> Process:
        return self._open(argv)

    def attach(self, argv: Sequence[str], *, terminal: bool) -> int:
        if terminal:
            argv = ["env", f"TERM={os.environ.get('TERM', 'xterm')}", *argv]
        channel = self._open(argv, terminal=terminal, on_stderr=partial(_write, 2))
        with channel, _own_terminal_lent(channel) if terminal and os.isatty(0) else nullcontext():
            threading.Thread(target=_copy_stdin, args=(channel.stream,), daemon=True).start()
            with suppress(ConnectionResetError):
                while data := channel.stream.recv(1 << 16):
                    _write(1, data)
            return channel.wait().code

    def _open(self, argv: Sequence[str], **options: Any) -> Channel:
        """Waits for a pod that is on its way back, and fails at once, with the reason, for one that is not."""
        address = self._address
        api = Api.of(address.context)
        path = path_of("pods", address.namespace, address.pod)
        deadline = time.monotonic() + _RETURN_SECONDS
        seen_running = 0
        while True:
            try:
                unframer = address.python if self._old_protocol else None
                return Channel(api, path, address.container, argv, unframer=unframer, **options)
            except OldProtocolError:
                self._old_protocol = True
            except (RefusedError, UnreachableError) as error:
                if isinstance(error, RefusedError) and error.is_forbidden:
                    raise
                trouble = PodSet(api, address.namespace, address.stateful_set).trouble_of(address.rank)
                if trouble is None:
                    seen_running += 1  # A pod's status lags behind its container by a second or so.
                    if seen_running > 8:
                        raise UnreachableError(f"pod {address.pod} runs, but: {error.message}") from None
                elif not trouble.passes or time.monotonic() > deadline:
                    raise UnreachableError(f"pod {address.pod}: {trouble.message}", trouble.hint) from None
                time.sleep(0.5)


@contextmanager
def _own_terminal_lent(channel: Channel) -> Iterator[None]:
    """Keys go to the pod as they are typed, and its terminal follows the size of this one."""

    def send_size(*_: object) -> None:
        channel.resize(*os.get_terminal_size(0))

    send_size()
    modes = termios.tcgetattr(0)
    handler = signal.signal(signal.SIGWINCH, send_size)
    tty.setraw(0, termios.TCSADRAIN)
    try:
        yield
    finally:
        termios.tcsetattr(0, termios.TCSADRAIN, modes)
        signal.signal(signal.SIGWINCH, handler)


def _copy_stdin(stream: socket.socket) -> None:
    with suppress(OSError):
        try:
            while data := os.read(0, 1 << 16):
                stream.sendall(data)
        finally:
            stream.shutdown(socket.SHUT_WR)


def _write(descriptor: int, data: bytes) -> None:
    while data:
        data = data[os.write(descriptor, data) :]
