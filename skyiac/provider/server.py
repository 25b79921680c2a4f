"""The plugin's gRPC server, in whichever process holds it."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

from pulumi.runtime.proto import provider_pb2_grpc

from skyiac.provider.loopback import serving_own_user
from skyiac.provider.servicer import Servicer

_MESSAGE_LIMIT = [("grpc.max_receive_message_length", 400 << 20)]  # The engine's own.


def listening(servicer: Servicer) -> AbstractContextManager[int]:
    """Serve on loopback, and yield the port."""
    register = partial(provider_pb2_grpc.add_ResourceProviderServicer_to_server, servicer)
    return serving_own_user(register, _DaemonPerCall(), _MESSAGE_LIMIT)


class _DaemonPerCall(ThreadPoolExecutor):
    """Runs each call in a daemon thread.

    A pool's threads would keep the process alive for a step that the engine has abandoned.
    """

    def submit(self, call: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> "Future[Any]":
        future: Future[Any] = Future()

        def work() -> None:
            try:
                future.set_result(call(*arguments, **keywords))
            except BaseException as error:
                future.set_exception(error)

        threading.Thread(target=work, daemon=True).start()
        return future
