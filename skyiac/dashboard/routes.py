"""The routes that the page calls."""

import asyncio
import json
from collections.abc import Callable, Sequence
from dataclasses import asdict
from datetime import datetime, timezone
from functools import partial
from typing import Any, TypeVar

from aiohttp import web

from skyiac.client.logs import queue_replaced
from skyiac.client.observer import Observer
from skyiac.controller.status import clusters_elsewhere
from skyiac.dashboard.access import TOKEN, signature
from skyiac.dashboard.fleet import Fleet
from skyiac.dashboard.threads import in_thread
from skyiac.deploy.clusters import priorities
from skyiac.deploy.costs.spend import spend_of, total_of
from skyiac.errors import SkyiacError
from skyiac.remote.transport import UnreachableError
from skyiac.state.parents import refuse_cancel
from skyiac.state.state import StackState
from skyiac.tokens import RECORD
from skyiac.version import VERSION

Result = TypeVar("Result")

FLEET = web.AppKey("fleet", Fleet)
CLUSTER = "/api/clusters/{cluster}"
JOB = CLUSTER + "/jobs/{job:[0-9]{1,15}}"

_PAGE_SIZE = 25
_MOST_ENDED_STACKS = 200
_TIMEOUT_SECONDS = 20

routes = web.RouteTableDef()


@routes.get("/api/health")
async def health(request: web.Request) -> web.Response:
    return _json({"status": "ok", "version": VERSION})


@routes.get("/api/overview")
async def overview(request: web.Request) -> web.Response:
    fleet = request.app[FLEET]
    stacks = await fleet.stacks()
    clusters = await fleet.statuses(stacks.clusters)
    spends = {(each.kind, each.name): each for each in stacks.spends if not each.ended_at}
    for state in stacks.clusters:
        if autostop := fleet.autostop_of(state):
            spends["cluster", state.id.name] = spend_of(state, datetime.now(timezone.utc), autostop)
    serving = await _serving(fleet, [each for each in stacks.clusters if each.is_front])
    rows: list[dict[str, Any]] = [
        asdict(each) | serving.get(each.name, {}) | {"spend": spends.get(("cluster", each.name))} for each in clusters
    ]
    rows.sort(key=lambda row: (row["parent"] or row["name"], row.get("replica", 0)))
    ended = [each for each in stacks.spends if each.ended_at]
    return _json(
        {
            "backend": str(fleet.store.backend),
            "elsewhere": clusters_elsewhere(fleet.store),
            "total": total_of([*spends.values(), *ended]),
            "clusters": rows,
            "volumes": [asdict(each) | {"spend": spends.get(("volume", each.name))} for each in stacks.volumes],
            "ended": [asdict(each) for each in ended[:_MOST_ENDED_STACKS]],
            "ended_count": len(ended),
        }
    )


@routes.get(CLUSTER)
async def cluster(request: web.Request) -> web.Response:
    fleet = request.app[FLEET]
    state = await fleet.state_of(request.match_info["cluster"])
    (status,) = await fleet.statuses([state])
    autostop = fleet.autostop_of(state)
    spend = await in_thread(lambda: spend_of(state, datetime.now(timezone.utc), autostop)) if state.record else None
    service = state.parent or state.id.name
    fronts = [each for each in (await fleet.stacks()).clusters if each.id.name == service] if _serves(state) else []
    serving = (await _serving(fleet, [each for each in fronts if each.is_front])).get(status.name, {})
    return _json(asdict(status) | serving | {"spend": spend, "origin": {"stack": status.made_at}})


@routes.get(CLUSTER + "/jobs")
async def jobs(request: web.Request) -> web.Response:
    ended, number = request.query.get("view") == "ended", whole_number(request, "page", 1, least=1)

    def read(observer: Observer) -> dict[str, Any]:
        page = observer.page(ended=ended, offset=(number - 1) * _PAGE_SIZE, limit=_PAGE_SIZE)
        counts = {status.value: count for status, count in observer.info().jobs.items()}
        return {**asdict(page), "page": number, "page_size": _PAGE_SIZE, "is_ended": ended, "counts": counts}

    return await _read_queue(request, read)


@routes.get(CLUSTER + "/timeline")
async def timeline(request: web.Request) -> web.Response:
    seconds = whole_number(request, "seconds", 3600, least=1)

    def read(observer: Observer) -> dict[str, Any]:
        history = observer.holdings(seconds)
        names = {job.id: job.name for job in observer.jobs({each["job"] for each in history["holdings"]})}
        nodes = [list(map(asdict, node.hardware.devices)) for node in observer.info().nodes]
        named = [each | {"name": names[each["job"]]} for each in history["holdings"]]
        return {**history, "holdings": named, "nodes": nodes}

    return await _read_queue(request, read)


@routes.get(JOB)
async def job(request: web.Request) -> web.Response:
    def read(observer: Observer) -> dict[str, Any]:
        (found,) = observer.jobs([job_id(request)], source=True)
        return asdict(found) | {"log_signature": signature(request.app[TOKEN], f"{request.path}/log")}

    return await _read_queue(request, read)


@routes.post(JOB + "/cancel")
async def cancel(request: web.Request) -> web.Response:
    await in_thread(lambda: refuse_cancel(request.app[FLEET].store, request.match_info["cluster"]))
    return _json({"cancelled": await _ask(request, lambda observer: observer.cancel([job_id(request)]))})


@routes.post(JOB + "/priority")
async def reprioritize(request: web.Request) -> web.Response:
    try:
        priority = (await request.json())["priority"]
    except (ValueError, LookupError, TypeError, RecursionError):
        priority = None
    if type(priority) is not int or not 0 <= priority <= 1000:
        raise SkyiacError("usage", "the priority must be a whole number from 0 to 1000", "lower runs first")
    store = request.app[FLEET].store
    ids = [job_id(request)]
    await _ask(request, lambda observer: priorities.reprioritize(store, observer, observer.jobs(ids), priority))
    return _json({"priority": priority})


def job_id(request: web.Request) -> int:
    return int(request.match_info["job"])


def whole_number(request: web.Request, name: str, default: int, *, least: int) -> int:
    text = request.query.get(name, str(default))
    if not (text.isdecimal() and len(text) <= 9 and int(text) >= least):
        raise SkyiacError("usage", f"`{name}` must be a whole number, {least} or more")
    return int(text)


def check_queue(request: web.Request, observer: Observer) -> None:
    """Refuses a request whose `queue` is not the cluster's current one, since job ids restart in a new queue."""
    if "queue" in request.query and request.query["queue"] != observer.info().database_id:
        raise queue_replaced()


def _serves(state: StackState) -> bool:
    return state.is_front or state.is_replica


async def _serving(fleet: Fleet, fronts: Sequence[StackState]) -> dict[str, dict[str, Any]]:
    """Returns, by name, what the page shows of each front and replica beyond what it does of a cluster."""
    if not fronts:
        return {}
    clusters, found = (await fleet.stacks()).clusters, dict[str, dict[str, Any]]()
    for service in await asyncio.gather(*(fleet.service(front, clusters) for front in fronts)):
        found[service.name] = {"serving": service.service_status, "details": service.details}
        found[service.name] |= {"version": service.version, "endpoint": service.endpoint}
        for each in service.replicas:
            found[each.cluster.name] = {"serving": each.status, "details": each.details}
            found[each.cluster.name] |= {"version": each.version, "replica": each.id}
    return found


async def _read_queue(request: web.Request, read: Callable[[Observer], dict[str, Any]]) -> web.Response:
    """Responds with the result of `read`, and an `origin` that tells apart clusters and queues of the same name."""
    state = await request.app[FLEET].state_of(request.match_info["cluster"])

    def read_with_origin(observer: Observer) -> dict[str, Any]:
        origin = {"stack": state.outputs_of(RECORD).get("made_at"), "queue": observer.info().database_id}
        return read(observer) | {"origin": origin, "has_actions": not _serves(state)}

    return _json(await _ask(request, read_with_origin))


async def _ask(request: web.Request, question: Callable[[Observer], Result]) -> Result:
    name = request.match_info["cluster"]
    observer = await request.app[FLEET].observer(name)

    def ask() -> Result:
        check_queue(request, observer)
        return question(observer)

    try:
        return await asyncio.wait_for(in_thread(ask), _TIMEOUT_SECONDS)
    except asyncio.TimeoutError:
        message = f"cluster {name} gave no answer in {_TIMEOUT_SECONDS} s"
        raise UnreachableError(message, f"`skyiac status --refresh {name}` asks its target") from None


def _json(document: object) -> web.Response:
    def plain(value: Any) -> object:
        return value.isoformat() if isinstance(value, datetime) else asdict(value)

    return web.json_response(document, dumps=partial(json.dumps, default=plain))
