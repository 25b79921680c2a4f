"""What `up` says and does about the services that it has applied."""

from collections.abc import Sequence
from dataclasses import replace

from skyiac.cli.controller import leave_to_controller
from skyiac.cli.output import say, warn
from skyiac.cli.pending import wait_for_launch
from skyiac.cli.progress import Display
from skyiac.controller.service_wait import Serving, VersionFailedError, await_service, leave_service, services_among
from skyiac.deploy.apply.update import UpResult
from skyiac.errors import SkyiacError
from skyiac.state.backend import Kind, StackId
from skyiac.state.store import Store
from skyiac.text import plural, printable


def serve(store: Store, result: UpResult, *, detach: bool, waits_for_nodes: bool, follows: bool) -> UpResult:
    """Returns `result` with its services' endpoints. With `follows`, it also waits for a front that is queued."""
    queued = services_among(store, result.pending) if follows else []
    for name in queued:
        wait_for_launch(store, name, launches=True)
    if not (names := [*services_among(store, result.jobs), *queued]):
        return result
    return result.with_endpoints(
        _leave(store, names) if detach else _await(store, names, waits_for_nodes=waits_for_nodes)
    )


def _await(store: Store, names: Sequence[str], *, waits_for_nodes: bool) -> dict[str, str]:
    """Returns each one's endpoint. It waits for all before it raises the first failure."""
    display = Display()
    store = Store(store.backend, replace(store.context, on_event=display.context.on_event))
    leave_to_controller(store, names, is_quick=True)  # Now, since this command may be killed.

    def wait(name: str) -> str:
        try:
            serving = await_service(store, name, waits_for_nodes=waits_for_nodes)
        except VersionFailedError as error:
            for line in error.log.splitlines():
                say(printable(f"  {name} | {line}"))
            raise
        _announce(store, name, serving)
        return serving.endpoint

    try:
        with display.working("Waiting for replicas"):
            return dict(zip(names, store.context.in_parallel(wait, names), strict=True))
    except (KeyboardInterrupt, SkyiacError) as error:
        if isinstance(error, SkyiacError) and error.code != "interrupted":
            raise
        message = f"stopped waiting for {', '.join(names)}, and the controller goes on with it"
        raise SkyiacError("interrupted", message, "the same `skyiac up` waits again") from None


def _leave(store: Store, names: Sequence[str]) -> dict[str, str]:
    """Returns each one's endpoint."""
    endpoints = {name: leave_service(store, name) for name in names}
    for name, endpoint in endpoints.items():
        say(f"Service {name} is at {endpoint}. `skyiac status {name}` shows when its replicas are ready.")
    return endpoints


def _announce(store: Store, name: str, serving: Serving) -> None:
    replicas = plural(serving.ready, "replica")
    say(f"Service {name} is ready at {serving.endpoint}, with {replicas} of version {serving.version}.")
    if serving.why_fewer:
        why = printable(serving.why_fewer)
        warn(f"{name} is to have {serving.wanted} replicas, and the controller adds the rest: {why}")
    service = store.last_seen(StackId(Kind.CLUSTER, name)).summary.service
    if service and service.has_token:
        say(f"Requests need the header `Authorization: Bearer $(skyiac status {name} --token)`.")
