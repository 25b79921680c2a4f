"""Puts the routes behind the access check, and serves them on loopback."""

import asyncio
import errno
import os
import secrets
import signal
import socket
from collections.abc import Callable
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from skyiac.dashboard import logs, routes
from skyiac.dashboard.access import SIGNED_STATIC, TOKEN, add_security_headers, check_access, failure, signature
from skyiac.dashboard.fleet import Fleet
from skyiac.errors import SkyiacError
from skyiac.state.store import Store

_USUAL_PORT = 46590
_STATIC = Path(__file__).parent / "static"
_STATUSES = {
    "usage": 400, "invalid-name": 400, "unknown-cluster": 404, "unknown-job": 404, "unknown-rank": 404,
    "job-ended": 409, "cluster-not-ready": 409, "cluster-stopped": 409, "cluster-gone": 409, "queue-replaced": 409,
    "cluster-pending": 409, "is-service": 409, "is-group": 404,
}  # fmt: skip


def serve(store: Store, port: int | None, on_ready: Callable[[str], None]) -> None:
    """Serves until SIGINT or SIGTERM, on `port`, the default port or any. `on_ready` gets the page's address."""
    token = secrets.token_hex(24)
    with _listen(port) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/?token={token}"
        asyncio.run(_serve(make_app(store, token), listener, lambda: on_ready(address)))


def make_app(store: Store, token: str) -> web.Application:
    app = web.Application(middlewares=[check_access, _explain], client_max_size=1 << 12)
    app[TOKEN] = token
    app[routes.FLEET] = Fleet(store)
    app.on_response_prepare.append(add_security_headers)
    app.add_routes([web.get("/", _page), web.static("/static", _STATIC), *routes.routes, *logs.routes])
    app.router.add_static(_static_prefix(token), _STATIC, name=SIGNED_STATIC)
    return app


async def _serve(app: web.Application, listener: socket.socket, on_ready: Callable[[], None]) -> None:
    ended = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, ended.set)
    # No access log: it would hold the token.
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.2)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        on_ready()
        await ended.wait()
    finally:
        await runner.cleanup()
        app[routes.FLEET].close()


def _listen(port: int | None) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", _USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listen(0)
        code = "port-in-use" if error.errno == errno.EADDRINUSE else "os-error"
        message = f"cannot listen on port {port}: {os.strerror(error.errno or 0)}"
        raise SkyiacError(code, message, "name another with --port, or leave it out") from None


async def _page(request: web.Request) -> web.Response:
    page = (_STATIC / "index.html").read_text().replace('"/static/', f'"{_static_prefix(request.app[TOKEN])}/')
    return web.Response(text=page, content_type="text/html")


def _static_prefix(token: str) -> str:
    """Returns the signed path of static files, since a browser adds no header to requests for scripts and styles."""
    return f"/static/{signature(token, '/static')}"


@web.middleware
async def _explain(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except SkyiacError as error:
        return failure(_STATUSES.get(error.code, 502), error.code, error.message, error.hint)
