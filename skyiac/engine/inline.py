"""Serves an inline program to the engine, as the Automation API does.

`Stack.up` and `Stack.preview` would do this too, but wrap it in five more calls of the CLI that double the time of a
small stack. It uses a private part of the SDK, which is one reason why the SDK's version is bounded.
"""

import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

from pulumi.automation._server import LanguageServer
from pulumi.runtime._grpc_settings import _GRPC_CHANNEL_OPTIONS
from pulumi.runtime.proto import language_pb2_grpc

from skyiac.provider.loopback import serving_own_user

_report_unraisable = sys.unraisablehook


def _ignore_dropped_program(unraisable: "sys.UnraisableHookArgs") -> None:
    """Hides the error of the program's coroutine, which the SDK drops when one of several concurrent steps fails."""
    if getattr(unraisable.object, "__name__", None) != "run_in_stack":
        _report_unraisable(unraisable)


sys.unraisablehook = _ignore_dropped_program


@contextmanager
def serve_program(program: Callable[[], None]) -> Iterator[list[str]]:
    """Yields the flags that make the engine run `program` in this process."""
    register = partial(language_pb2_grpc.add_LanguageRuntimeServicer_to_server, LanguageServer(program))
    with serving_own_user(register, ThreadPoolExecutor(max_workers=4), _GRPC_CHANNEL_OPTIONS) as port:
        yield [f"--client=127.0.0.1:{port}", "--exec-kind=auto.inline"]
