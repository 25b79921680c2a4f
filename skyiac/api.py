"""The commands, for Python programs. Calls share nothing, so threads may drive several stacks at once."""

import warnings
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from skyiac.client.jobs import JobStatus
from skyiac.client.selection import Selection
from skyiac.compiler.overrides import Overrides
from skyiac.controller.handoff import hand_off
from skyiac.controller.parent_status import with_parents
from skyiac.controller.presence import request_round
from skyiac.controller.service_wait import await_service, leave_service, services_among
from skyiac.controller.status import ClusterStatus, cluster_statuses
from skyiac.deploy.apply.destroy import prepare_teardown
from skyiac.deploy.apply.update import UpResult
from skyiac.deploy.changes import Preview
from skyiac.deploy.clusters.connection import open_store
from skyiac.deploy.job_records.listing import list_jobs
from skyiac.deploy.job_records.log_source import find_jobs
from skyiac.deploy.job_records.rows import JobRecord
from skyiac.deploy.launch_queue.in_order import apply_in_order
from skyiac.deploy.preview.draft import Request
from skyiac.deploy.preview.proposal import Proposal, propose
from skyiac.deploy.preview.redaction import redactions_for
from skyiac.deploy.saved_plans.load import reopen
from skyiac.deploy.saved_plans.save import save_plan as write_plan
from skyiac.deploy.services.token import read_token
from skyiac.errors import SkyiacError
from skyiac.state.backend import Kind
from skyiac.state.context import Event, OperationContext
from skyiac.state.history.entry import HistoryEntry
from skyiac.state.history.reading import read_history
from skyiac.state.programs.view import WithPrograms
from skyiac.state.selection import select
from skyiac.state.store import Store

Listener = Callable[[Event], None]

_NO_OVERRIDES = Overrides()


def preview(
    path: Path | str,
    *,
    cluster: str | None = None,
    overrides: Overrides = _NO_OVERRIDES,
    rerun: bool = False,
    replace_job: bool = False,
    replan: bool = False,
    take_over: bool = False,
    prune: bool = False,
    no_setup: bool = False,
    save_plan: Path | str | None = None,
    directory: Path | str | None = None,
) -> Preview:
    """Returns what `up` would change. Relative paths, also the task's, start from `directory` or the current one."""
    request = Request(str(path), cluster, overrides, rerun, replace_job, replan, take_over, prune, no_setup)
    context = _context(directory, None)
    with propose(request, context, to_apply=False) as proposal:
        if save_plan is not None:
            write_plan(proposal, overrides, context.directory / save_plan)
        return replace(proposal.preview, _redactions=redactions_for(proposal))


def up(
    path: Path | str,
    *,
    cluster: str | None = None,
    overrides: Overrides = _NO_OVERRIDES,
    rerun: bool = False,
    replace_job: bool = False,
    replan: bool = False,
    take_over: bool = False,
    prune: bool = False,
    no_setup: bool = False,
    allow_loss: Collection[str] = (),
    retry_until_up: bool = False,
    queue: bool = False,
    detach: bool = False,
    reason: str | None = None,
    on_event: Listener | None = None,
    directory: Path | str | None = None,
) -> UpResult:
    """Apply a file or directory, without asking, and return once its jobs are queued. `connect` can follow them.

    With `queue`, a cluster that finds no capacity or no room under a limit is left in the launch queue.
    It waits until a service's replicas are ready, unless `detach` is given.
    """
    request = Request(str(path), cluster, overrides, rerun, replace_job, replan, take_over, prune, no_setup)
    proposing = propose(request, _context(directory, on_event, reason), to_apply=True)
    return apply_proposal(proposing, allow_loss, queue=queue, until_up=retry_until_up, detach=detach)[1]


def up_plan(
    plan: Path | str,
    *,
    secrets: dict[str, str] | None = None,
    allow_loss: Collection[str] = (),
    retry_until_up: bool = False,
    queue: bool = False,
    detach: bool = False,
    reason: str | None = None,
    on_event: Listener | None = None,
    directory: Path | str | None = None,
) -> UpResult:
    """Apply a plan that `preview` saved, or refuse it."""
    reopening = reopen(str(plan), Overrides(secrets=secrets or {}), _context(directory, on_event, reason))
    return apply_proposal(reopening, allow_loss, queue=queue, until_up=retry_until_up, detach=detach)[1]


def apply_proposal(
    proposing: AbstractContextManager[Proposal],
    allow_loss: Collection[str],
    *,
    queue: bool = False,
    until_up: bool = False,
    detach: bool = False,
) -> tuple[Proposal, UpResult]:
    with _left_to_controller(proposing) as proposal:
        result = apply_in_order(proposal, allow_loss, queue=queue, until_up=until_up)
    return proposal, _served(proposal.store, result, detach=detach, waits_for_nodes=queue or until_up)


def down(
    *clusters: str,
    allow_loss: Collection[str] = (),
    reason: str | None = None,
    on_event: Listener | None = None,
    directory: Path | str | None = None,
) -> Preview:
    """Delete clusters, by name or glob, without asking. Returns what was deleted.

    A service goes with its replicas, and a job group with its tasks.

    One whose jobs and logs cannot be saved is switched off instead, with an error, unless `allow_loss` names it.
    """
    with prepare_teardown(Kind.CLUSTER, clusters, _context(directory, on_event, reason)) as teardown:
        teardown.destroy_all(allow_loss)
    request_round(teardown.store.backend)
    return teardown.preview


def status(*clusters: str, refresh: bool = False, directory: Path | str | None = None) -> list[ClusterStatus]:
    """Returns these clusters or all, as `status --format json` lists them. `clusters` are globs.

    A service is a `ServiceStatus`, which holds its replicas, and a job group a `GroupStatus`.
    """
    store = open_store(directory)
    view = WithPrograms(store)
    states = select(view, Kind.CLUSTER, clusters, recent_will_do=not refresh, with_children=True).states
    return with_parents(store, states, cluster_statuses(store, states, refresh=refresh), clusters, refresh=refresh)


def history(
    name: str | None = None, *, limit: int | None = None, directory: Path | str | None = None
) -> list[HistoryEntry]:
    """Returns who changed which stack, oldest first. `name` is a name or a glob, and `limit` keeps only the newest."""
    found = read_history(open_store(directory).backend, name, limit)
    for warning in found.warnings:
        warnings.warn(warning, stacklevel=2)
    return found.entries


def service_token(service: str, *, directory: Path | str | None = None) -> str:
    """Returns the bearer token that requests to a service need."""
    return read_token(open_store(directory), service)


def jobs(
    *clusters: str,
    name: str | None = None,
    statuses: Iterable[JobStatus] | None = None,
    user: str | None = None,
    sweep: int | None = None,
    source: bool = False,
    directory: Path | str | None = None,
) -> list[JobRecord]:
    """Returns the jobs of these clusters or of all, ended ones too, oldest first. `clusters` and `name` are globs.

    A cluster that cannot be asked gives a warning, and what is on record of it.
    """
    filters = Selection((), name, None if statuses is None else list(statuses), user, sweep)
    listing = list_jobs(open_store(directory), clusters, filters, source=source)
    found = list(map(JobRecord.from_json, listing.oldest_first()))
    for warning in listing.warnings:
        warnings.warn(warning, stacklevel=2)
    return found


def logs(
    cluster: str, job_id: int, *, tail: int | None = None, rank: int | None = None, directory: Path | str | None = None
) -> Iterator[bytes]:
    """Yields a job's log so far, from its cluster or else from the record. `cluster` is `NAME` or `NAME@ID`."""
    with find_jobs(open_store(directory), cluster, Selection([range(job_id, job_id + 1)])) as (client, _):
        yield from client.logs(job_id, follow=False, tail=tail, rank=rank)


@contextmanager
def _left_to_controller(proposing: AbstractContextManager[Proposal]) -> Iterator[Proposal]:
    """Starts a controller afterwards if a cluster needs one, even if another has failed."""
    with proposing as proposal:
        try:
            yield proposal
        finally:
            store, stacks = proposal.store, [each.desired.stack for each in proposal.stacks]

            def tell(said: str) -> None:
                store.context.on_event(Event("note", stacks[-1].name, message=said))

            with suppress(SkyiacError):  # It must not hide how the `up` ended.
                hand_off(store, [store.last_seen(each) for each in stacks if each.kind is Kind.CLUSTER], tell)


def _served(store: Store, result: UpResult, *, detach: bool, waits_for_nodes: bool) -> UpResult:
    def endpoint(name: str) -> str:
        if detach:
            return leave_service(store, name)
        return await_service(store, name, waits_for_nodes=waits_for_nodes).endpoint

    names = services_among(store, result.jobs)
    return result.with_endpoints(dict(zip(names, store.context.in_parallel(endpoint, names), strict=True)))


def _context(directory: Path | str | None, on_event: Listener | None, reason: str | None = None) -> OperationContext:
    return OperationContext(Path(directory or ".").absolute(), on_event or (lambda event: None), reason=reason)
