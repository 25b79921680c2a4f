"""The plugin's process, `pulumi-resource-skyiac`, which the engine starts."""

import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
from pulumi.runtime.proto import engine_pb2_grpc, provider_pb2_grpc

from skyiac.provider.servicer import Servicer

_PARALLEL_STEPS = 64
_MESSAGE_LIMIT = [("grpc.max_receive_message_length", 400 << 20)]  # The engine's own.


def main() -> None:
    addresses = [word for word in sys.argv[1:] if ":" in word and not word.startswith("-")]
    if not addresses:
        sys.exit("This is a Pulumi plugin: the engine starts it. You may be looking for `skyiac`.")
    engine_pid = os.getppid()
    signal.signal(signal.SIGINT, lambda *_: None)  # The engine decides what Ctrl-C ends.

    server = grpc.server(ThreadPoolExecutor(_PARALLEL_STEPS), options=_MESSAGE_LIMIT)
    engine = grpc.insecure_channel(addresses[-1], options=[("grpc.enable_http_proxy", 0)])
    provider_pb2_grpc.add_ResourceProviderServicer_to_server(Servicer(engine_pb2_grpc.EngineStub(engine)), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(port, flush=True)

    # The plugin has its own process group. Left behind by a killed engine, it would race the next one.
    while os.getppid() == engine_pid:
        server.wait_for_termination(timeout=0.1)
    os._exit(1)


if __name__ == "__main__":
    main()
