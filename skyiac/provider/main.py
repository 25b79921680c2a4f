"""The plugin's process, `pulumi-resource-skyiac`, which the engine starts."""

import gc
import os
import signal
import sys
import time
from pathlib import Path
from typing import NoReturn


def main() -> None:
    signal.signal(signal.SIGINT, lambda *_: None)  # The engine decides what Ctrl-C ends.
    gc.set_threshold(300_000)  # Imports make many objects and little garbage.
    caller_directory = Path(os.environ.get("SKYIAC_CALLER_DIRECTORY", "."))
    if addresses := [word for word in sys.argv[1:] if ":" in word and not word.startswith("-")]:
        _serve_parent(caller_directory, addresses[-1])
    sys.exit("This is a Pulumi plugin: the engine starts it. You may be looking for `skyiac`.")


def _serve_parent(caller_directory: Path, engine_address: str) -> NoReturn:
    engine_pid = os.getppid()  # Before the imports, during which the engine can die.
    from skyiac.provider.server import listening
    from skyiac.provider.servicer import Servicer

    with listening(Servicer(caller_directory, engine_address)) as port:
        print(port, flush=True)
        # The plugin has its own process group. Left behind by a killed engine, it would race the next one.
        while os.getppid() == engine_pid:
            time.sleep(0.1)
        os._exit(1)


if __name__ == "__main__":
    main()
