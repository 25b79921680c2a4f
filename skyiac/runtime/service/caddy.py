"""A Caddy process, and its admin API."""

from __future__ import annotations

import http.client
import json
import os
import subprocess
import time
from contextlib import closing, nullcontext, suppress
from typing import Callable

from skyiac.runtime import wire
from skyiac.runtime.loop import clock
from skyiac.runtime.service import caddy_config, listener
from skyiac.runtime.wire import Message

_TIMEOUT = 20
_SHORTEST_LIFE = 1
"""A Caddy that fails sooner than this is started again only then, so that it cannot take a whole CPU."""


class CaddyError(Exception):
    pass


class Caddy:
    """Runs the node's Caddy in `directory`, on a socket that outlives it.

    Connections therefore wait while it restarts, and no other Caddy can share the port through `SO_REUSEPORT`.
    """

    def __init__(self, agent_dir: str, directory: str, host: str, port: int, **env: str) -> None:
        self.address = host, port
        self._program = f"{agent_dir}/caddy"
        self._directory = directory
        self._env = {**dict.fromkeys(("HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"), directory), **env}
        self._process: subprocess.Popen[bytes] | None = None
        self._started_at = clock() - _SHORTEST_LIFE
        self._loaded: Message | None = None
        try:
            self._listener = listener.listen(host, port)
        except OSError as error:
            raise CaddyError(f"cannot listen on port {port}: {os.strerror(error.errno or 0)}") from None
        self._spare = self._listener.dup()
        """Configs name the two in turn, since Caddy delays a server's shutdown only if its listener goes away."""

    @property
    def is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def load(self, config_for: Callable[[str], Message]) -> bool:
        """Put a config into effect, starting Caddy if need be. Returns False if it was in effect already.

        `config_for` takes the address to listen on.
        """
        if not self.is_running:
            self._start()
        if config_for(f"fd/{self._listener.fileno()}") == self._loaded:
            return False
        config = config_for(f"fd/{self._spare.fileno()}")
        # The old server accepts until it shuts down, and then closes each connection whose request it has not read.
        with listener.paused(self._listener) if self._loaded else nullcontext():
            self.request("POST", "/load", json.dumps(config).encode())
        self._loaded, self._listener, self._spare = config, self._spare, self._listener
        return True

    def request(self, method: str, path: str, body: bytes | None = None) -> str:
        try:
            with closing(http.client.HTTPConnection("127.0.0.1")) as admin:
                admin.sock = wire.dial(f"{self._directory}/{caddy_config.ADMIN_SOCKET}", _TIMEOUT)
                admin.request(method, path, body, {"Content-Type": "application/json"})
                response = admin.getresponse()
                text = response.read().decode(errors="replace")
        except (OSError, http.client.HTTPException) as error:
            raise CaddyError(f"Caddy does not answer: {error}") from None
        if response.status != http.HTTPStatus.OK:
            with suppress(ValueError, KeyError):
                text = json.loads(text)["error"]
            raise CaddyError(f"Caddy refuses it: {text}")
        return text

    def wait(self) -> None:
        if self._process:
            self._process.wait()

    def close(self) -> None:
        """Stop listening, and have Caddy end once its requests have."""
        self._stop_listening()
        if self._process:
            self._process.terminate()

    def kill(self) -> None:
        self._stop_listening()
        self._end_process()

    def _stop_listening(self) -> None:
        self._listener.close()
        self._spare.close()

    def _end_process(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()

    def _start(self) -> None:
        time.sleep(max(self._started_at + _SHORTEST_LIFE - clock(), 0))
        self._started_at, self._loaded = clock(), None
        try:
            # Its sockets are named from its working directory, whose own path may be too long for one.
            self._process = subprocess.Popen(
                [self._program, "run", "--config", "-"],
                stdin=subprocess.PIPE,
                cwd=self._directory,
                env=self._env,
                pass_fds=[self._listener.fileno(), self._spare.fileno()],
            )
            assert self._process.stdin
            with self._process.stdin as stdin:
                stdin.write(json.dumps(caddy_config.idle()).encode())
        except OSError as error:
            raise CaddyError(f"cannot run {self._program}: {error.strerror}") from None
        while self.is_running and clock() < self._started_at + _TIMEOUT:
            with suppress(CaddyError):
                self.request("GET", "/config/")
                return
            time.sleep(0.01)
        self._end_process()
        raise CaddyError("Caddy did not start; the job's log says why")
