"""A job's log: live over a WebSocket, which no browser counts against its six connections, and whole as a download."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from aiohttp import web

from skyiac.client.observer import Observer
from skyiac.dashboard.log_view import LogView
from skyiac.dashboard.routes import FLEET, JOB, check_queue, job_id, whole_number
from skyiac.dashboard.threads import in_thread
from skyiac.errors import SkyiacError

_TAIL_LINES = 2000
_PAUSE_SECONDS = 0.05
"""The pause between messages, so that a job which prints continuously cannot flood the page."""

routes = web.RouteTableDef()


@routes.get(JOB + "/log")
async def download(request: web.Request) -> web.StreamResponse:
    async with _observer(request) as observer:
        pieces = await in_thread(lambda: observer.logs(job_id(request), follow=False, rank=_rank(request)))
        name = f"{request.match_info['cluster']}-job-{job_id(request)}.log"
        response = web.StreamResponse(headers={"Content-Disposition": f'attachment; filename="{name}"'})
        response.content_type, response.charset = "text/plain", "utf-8"
        await response.prepare(request)
        try:
            while piece := await in_thread(lambda: next(pieces, None)):
                await response.write(piece)
        except SkyiacError as error:
            await response.write(f"\nskyiac: the log breaks off here: {error.message}\n".encode())
    return response


@routes.get(JOB + "/log/live")
async def live(request: web.Request) -> web.WebSocketResponse:
    """Sends `LogView.changes` any number of times. The last message has `end` too, or is an `error`."""
    socket = web.WebSocketResponse(compress=False, timeout=1)
    await socket.prepare(request)
    sending = asyncio.create_task(_send(request, socket))
    try:
        async for _ in socket:  # Until either end closes it.
            pass
    finally:
        sending.cancel()
    return socket


async def _send(request: web.Request, socket: web.WebSocketResponse) -> None:
    with suppress(ConnectionError):
        try:
            async with _observer(request) as observer:
                batches, prefixes = await in_thread(
                    lambda: observer.log_batches(job_id(request), tail=_TAIL_LINES, rank=_rank(request))
                )
                view = LogView(prefixes)

                def advance() -> bool:
                    if batch := next(batches, None):
                        view.add(batch)
                    return batch is not None

                while await in_thread(advance):
                    await socket.send_json(view.changes())
                    await asyncio.sleep(_PAUSE_SECONDS)
            view.finish()
            await socket.send_json({**view.changes(), "end": True})
        except SkyiacError as error:
            await socket.send_json({"error": {"code": error.code, "message": error.message, "hint": error.hint}})


@asynccontextmanager
async def _observer(request: web.Request) -> AsyncIterator[Observer]:
    """Opens an observer on its own connection, which is closed when the request ends."""
    connection = await request.app[FLEET].connection(request.match_info["cluster"])
    with Observer(connection.nodes[0], connection.name) as observer:
        await in_thread(lambda: check_queue(request, observer))
        yield observer


def _rank(request: web.Request) -> int | None:
    return whole_number(request, "rank", 0, least=0) if "rank" in request.query else None
