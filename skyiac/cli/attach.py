"""What `up` does once it has applied: it follows the job through preemptions and stages, and cleans up after it."""

from collections.abc import Sequence
from contextlib import ExitStack, nullcontext

from skyiac.cli.follow import code_of, follow
from skyiac.cli.output import note, printable, say
from skyiac.client.keepalive import keepalive
from skyiac.controller.monitor import AtRestError, ClusterMonitor, QueueReplacedError
from skyiac.deploy.apply.autostop import start_counting
from skyiac.deploy.apply.destroy import destroy
from skyiac.deploy.clusters.log_archive import save_logs
from skyiac.deploy.clusters.sighting import own_job_ids
from skyiac.deploy.preview.desired_stack import DesiredStack
from skyiac.deploy.preview.draft import DOWN_FLAG
from skyiac.errors import SkyiacError
from skyiac.state.backend import Kind, StackId
from skyiac.state.locks import Locks
from skyiac.state.record import Record
from skyiac.state.state import Json, StackState
from skyiac.state.store import Store
from skyiac.tokens import JOB


def attend(store: Store, desired: DesiredStack) -> int:
    stack, down = desired.stack, _is_down_at_once(desired.record)
    while True:
        state = store.last_seen(stack)
        try:
            return _attend_one_queue(store, state, down=down)
        except QueueReplacedError:
            continue
        except AtRestError as error:
            record = store.last_seen(stack).record
            if not (record and record.outcome):
                raise
            say(printable(f"{error.message[0].upper()}{error.message[1:]}."))
            if down and record.rest == "down" and (record.outcome == "SUCCEEDED" or not state.plan["stages"]):
                _remove(store, stack)
            return code_of(record.outcome)
        except SkyiacError as error:
            if error.code == "interrupted":
                _say_what_needs_watch(state)
            raise


def leave(store: Store, names: Sequence[str]) -> None:
    """In place of `attend`."""
    start_counting(store, names)
    for name in names:
        _say_what_needs_watch(store.last_seen(StackId(Kind.CLUSTER, name)))


def _attend_one_queue(store: Store, state: StackState, *, down: bool) -> int:
    minder, stages, autostop = ClusterMonitor(store, state), state.plan["stages"], state.plan["autostop"]
    if not state.outputs_of(JOB):  # Another command was quicker.
        minder.await_other_queue()
    if stages:
        say(printable(f"Stage {state.plan['stage'] + 1} of {len(stages)}: {state.plan['jobs'][0]['name']}"))
    if has_limit := _has_time_limit(state.plan):  # It holds whoever is following.
        start_counting(store, [state.id.name])
    with minder.minding() as client:
        with nullcontext() if has_limit else keepalive(client):
            code = follow(client, own_job_ids(state))
            if not stages and (down or (autostop and autostop["down"])):
                say(f"The log is in {save_logs(client, state)}")
            others = client.info().unfinished_jobs
        if not has_limit and (stages or not down or others):
            client.keep_awake(0)
        if stages:
            minder.await_other_queue()
    if down and others:
        note(f"{state.id} is not removed yet, since other jobs are in its queue")
    elif down:
        _remove(store, state.id)
    return code


def _remove(store: Store, stack: StackId) -> None:
    with ExitStack() as held:
        locks = Locks(store, held)
        if (state := locks.read(stack)).exists:
            destroy(store, state, locks)
    say(f"Deleted {stack.name}.")


def _is_down_at_once(record: Record) -> bool:
    """Whether it was brought up with `--down`, and no time to be idle for."""
    minutes = (record.plan["autostop"] or {}).get("idle_minutes")
    return DOWN_FLAG in record.flags and (not minutes or _has_time_limit(record.plan))


def _has_time_limit(plan: Json) -> bool:
    return (plan["autostop"] or {}).get("wait_for") == "none"


def _say_what_needs_watch(state: StackState) -> None:
    name = state.id.name
    if state.plan["stages"][state.plan["stage"] + 1 :]:
        note(f"the later stages of {name} start only under `skyiac watch`, or when this `up` is run again")
    elif state.plan["placement"]["use_spot"] and state.plan["recovery"] != "NONE":
        note(f"{name} is on spot capacity, and nothing will recover it from a preemption without `skyiac watch`")
