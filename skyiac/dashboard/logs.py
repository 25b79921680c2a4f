"""A job's log: live over a WebSocket, which no browser counts against its six connections, and whole as a download."""

import asyncio
import codecs
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress

from aiohttp import web

from skyiac.client.observer import Observer
from skyiac.dashboard.routes import FLEET, JOB, job_id, whole_number
from skyiac.dashboard.threads import in_thread
from skyiac.errors import SkyiacError

_TAIL_LINES = 2000
_PAUSE_SECONDS = 0.05
"""Between messages, so that a job which prints without end cannot swamp the page."""

routes = web.RouteTableDef()


@routes.get(JOB + "/log")
async def download(request: web.Request) -> web.StreamResponse:
    async with _reading(request, follow=False, tail=None) as pieces:
        name = f"{request.match_info['cluster']}-job-{job_id(request)}.log"
        response = web.StreamResponse(headers={"Content-Disposition": f'attachment; filename="{name}"'})
        response.content_type, response.charset = "text/plain", "utf-8"
        await response.prepare(request)
        try:
            while piece := await _next(pieces):
                await response.write(piece)
        except SkyiacError as error:
            await response.write(f"\nskyiac: the log breaks off here: {error.message}\n".encode())
    return response


@routes.get(JOB + "/log/live")
async def live(request: web.Request) -> web.WebSocketResponse:
    """Sends `{"text"}` any number of times, and then `{"end"}` or `{"error"}`."""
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
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    with suppress(ConnectionError):
        try:
            async with _reading(request, follow=True, tail=_TAIL_LINES) as pieces:
                await socket.send_json({"text": ""})
                while piece := await _next(pieces):
                    await socket.send_json({"text": decoder.decode(piece)})
                    await asyncio.sleep(_PAUSE_SECONDS)
            await socket.send_json({"text": decoder.decode(b"", final=True), "end": True})
        except SkyiacError as error:
            await socket.send_json({"error": {"code": error.code, "message": error.message, "hint": error.hint}})


@asynccontextmanager
async def _reading(request: web.Request, *, follow: bool, tail: int | None) -> AsyncIterator[Iterator[bytes]]:
    """On a connection of its own, which ends with the reader."""
    rank = whole_number(request, "rank", 0, least=0) if "rank" in request.query else None
    connection = await request.app[FLEET].connection(request.match_info["cluster"])
    with Observer(connection.nodes[0], connection.name) as observer:
        yield await in_thread(lambda: observer.logs(job_id(request), follow=follow, tail=tail, rank=rank))


async def _next(pieces: Iterator[bytes]) -> bytes | None:
    return await in_thread(lambda: next(pieces, None))
