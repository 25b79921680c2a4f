"""The job of a service's front. Its command is `service-front AGENT_DIR`.

It imports all its modules at its start, since an upgrade replaces the zipapp under it.
"""

from __future__ import annotations

import signal
import ssl
import sys
import time
from contextlib import suppress
from functools import partial

from skyiac.runtime import processes, wire
from skyiac.runtime.channel import accept_from
from skyiac.runtime.directory import AgentDirectory, read_text, write_durably
from skyiac.runtime.loop import Loop, clock
from skyiac.runtime.server import Call, Connection
from skyiac.runtime.service import caddy_config, discovery, files, probes
from skyiac.runtime.service.caddy import Caddy, CaddyError
from skyiac.runtime.service.files import FrontDirectory, Identity
from skyiac.runtime.service.health import Monitor
from skyiac.runtime.service.load import LoadHistory, Reading
from skyiac.runtime.wire import Message

_TICK = 0.5
_SAVE_INTERVAL = 10
_GOGC = "400"
"""By default Go's collector takes a tenth of Caddy's time. Caddy keeps the heap within the machine's memory."""


def main(agent_dir: str) -> None:
    if not AgentDirectory(agent_dir).claim("front"):
        sys.exit("skyiac: this node has a front already")
    processes.allow_many_files()
    directory = FrontDirectory(agent_dir)
    directory.create()
    loop = Loop()
    loop.on_signal(signal.SIGTERM, loop.stop)
    with wire.listen(directory.socket) as listener:  # First, so that a client whose config is missed can say so.
        front = Front(agent_dir, directory)
        handlers = {"configure": front.on_configure, "report": front.on_report}
        accept_from(loop, listener, partial(Connection, loop, handlers))

        def tick() -> None:
            front.on_tick()
            loop.later(_TICK, tick)

        loop.on_signal(signal.SIGCHLD, lambda: loop.later(0, front.on_tick))  # Not if SIGTERM came with it.
        tick()
        loop.run()
    front.close()


class Front:
    def __init__(self, agent_dir: str, directory: FrontDirectory) -> None:
        self._agent_dir = agent_dir
        self._directory = directory
        self._caddy: Caddy | None = None
        self._config: Message | None = None
        """The config that is in effect, or was until Caddy ended."""
        self._problem: str | None = None
        self._has_gateways: bool | None = None
        self._context: tuple[Identity, ssl.SSLContext] | None = None
        self._monitors: dict[int, Monitor] = {}
        self._copies: dict[int, int] = {}
        """How many times each active replica is listed."""
        self._save_at = 0.0
        state = files.load(directory.state) or {"saved_at": 0, "replicas": {}, "load": []}
        self._earlier_health: dict[str, Message] = state["replicas"]
        self._history = LoadHistory(state["load"], clock() - max(time.time() - state["saved_at"], 0))
        self._resolver = discovery.serve(self._upstreams)

    def on_configure(self, call: Call) -> Message:
        self._converge()
        time.sleep(discovery.REFRESH)  # Until Caddy has forgotten the routes as they were.
        return self.on_report(call)

    def on_report(self, _: Call) -> Message:
        if not self._is_serving:
            self._converge()
        if self._config is None or not self._is_serving:
            return {"problem": self._problem}
        try:
            reading = self._read_load()
        except CaddyError as error:
            return {"problem": str(error)}
        return {
            "revision": self._config["revision"],
            "replicas": {
                replica: {**monitor.describe(), "in_flight": reading.by_replica.get(replica, 0)}
                for replica, monitor in self._monitors.items()
            },
            "load": self._history.rows(clock()),
            "waiting": 0 if self._upstreams() else reading.unassigned,
            "problem": self._problem,
        }

    def on_tick(self) -> None:
        if not self._is_serving:
            self._history.on_gap()
            self._converge()
        with suppress(CaddyError):
            self._read_load()
        if clock() >= self._save_at:
            self._save()

    def close(self) -> None:
        """Let the open requests end, for as long as the job's grace period lasts."""
        self._save()
        if self._caddy:
            self._caddy.close()
            self._caddy.wait()

    @property
    def _is_serving(self) -> bool:
        return self._caddy is not None and self._caddy.is_running

    def _converge(self) -> None:
        """Put the latest config into effect. If that fails, the last one that worked stays, or comes back."""
        wanted, problem = files.load(self._directory.config), None
        if wanted is None:
            is_damaged = read_text(self._directory.config) is not None
            problem = "its stored config cannot be read" if is_damaged else "it has no config yet"
        elif failure := self._try(wanted):
            problem = f"its config cannot be put into effect: {failure}"
        if problem and (fallback := self._config or files.load(self._directory.applied)):
            self._try(fallback)
        if problem and wanted and problem != self._problem:
            print(f"skyiac: {problem}", flush=True)
        self._problem = problem

    def _try(self, config: Message) -> str | None:
        try:
            self._apply(config)
        except ssl.SSLError:
            return "its identity is not valid"
        except (CaddyError, OSError, ValueError) as error:
            return str(error)
        return None

    def _apply(self, config: Message) -> None:
        routes = config["routes"]
        ports = {route["id"]: probes.split_address(route["address"])[1] for route in routes}
        has_gateways = any(route["has_gateway"] for route in routes) if routes else self._has_gateways
        identity = None
        if has_gateways or (has_gateways is None and config["identity"]):
            identity = Identity.parse(config["identity"] or "")
            self._use(identity)
        plain = sorted({str(ports[route["id"]]) for route in routes if identity and not route["has_gateway"]})
        self._load(config, identity, plain)
        self._has_gateways = has_gateways
        self._set_routes(config)
        if config != self._config:
            self._config = config
            with suppress(OSError):
                files.store(self._directory.applied, config)
            self._save()

    def _use(self, identity: Identity) -> None:
        path = f"{self._directory.path}/{caddy_config.IDENTITY_FILE}"
        if read_text(path) != identity.own:
            write_durably(path, identity.own.encode())
        if self._context is None or self._context[0] != identity:
            self._context = identity, probes.client_context(path, identity.peer)

    def _load(self, config: Message, identity: Identity | None, plain_ports: list[str]) -> None:
        address = config["host"], config["port"]
        if self._caddy and self._caddy.address != address:  # Its clients have to go elsewhere in any case.
            self._caddy.kill()
            self._caddy = None
        with suppress(CaddyError):
            self._read_load()  # Caddy's counters start anew with a config.
        caddy = self._caddy = self._caddy or Caddy(self._agent_dir, self._directory.path, *address, GOGC=_GOGC)
        was_serving = caddy.is_running
        try:
            if caddy.load(partial(caddy_config.front, config, self._resolver, identity, plain_ports)):
                self._history.on_reload()
        except CaddyError:
            if not was_serving:  # Clients would wait on its socket for nothing.
                caddy.kill()
                self._caddy = None
            raise

    def _set_routes(self, config: Message) -> None:
        monitors = {}
        for route in config["routes"]:
            context = self._context[1] if self._context and route["has_gateway"] else None
            monitor = self._monitors.get(route["id"])
            if monitor and (monitor.route["address"], monitor.context) == (route["address"], context):
                monitor.update(route)
            else:
                before = monitor.describe() if monitor else self._earlier_health.get(str(route["id"]))
                monitor = Monitor(route, context, before, self._save_soon)
            monitors[route["id"]] = monitor
        for monitor in set(self._monitors.values()) - set(monitors.values()):
            monitor.stop()
        is_weighted = config["balancing"] == "instance_aware_least_load"
        active = [route for route in config["routes"] if route["traffic"] == "active"]
        self._copies = discovery.copies_for({route["id"]: route["weight"] if is_weighted else 1 for route in active})
        self._monitors, self._earlier_health = monitors, {}

    def _upstreams(self) -> list[discovery.Upstream]:
        """Called from other threads, so what it reads is replaced and never changed."""
        upstreams = []
        for replica, copies in self._copies.items():
            if (monitor := self._monitors.get(replica)) and (ip := monitor.ip):
                upstreams += discovery.upstreams_of(
                    replica, ip, probes.split_address(monitor.route["address"])[1], copies
                )
        return upstreams

    def _read_load(self) -> Reading:
        if self._caddy is None or self._config is None or not self._is_serving:
            raise CaddyError("Caddy is not running")
        reading = Reading.parse(
            *(self._caddy.request("GET", path) for path in ("/metrics", "/reverse_proxy/upstreams"))
        )
        self._history.add(reading, clock(), self._config["history"])
        return reading

    def _save_soon(self) -> None:
        self._save_at = 0

    def _save(self) -> None:
        self._save_at = clock() + _SAVE_INTERVAL
        health = {str(replica): monitor.describe() for replica, monitor in self._monitors.items()}
        state = {
            "saved_at": time.time(),
            "replicas": self._earlier_health or health,
            "load": self._history.rows(clock()),
        }
        with suppress(OSError):  # A full disk must not stop the traffic.
            files.store(self._directory.state, state)
