"""What other commands do and say about the controller."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from skyiac.cli.output import note, warn
from skyiac.controller import background, presence
from skyiac.controller.needs import describe_needs
from skyiac.controller.reach import beyond_holder
from skyiac.controller.wording import describe_controller
from skyiac.errors import SkyiacError
from skyiac.lifecycle.lease import Controller
from skyiac.state.backend import Kind, StackId
from skyiac.state.store import Store
from skyiac.text import printable

if TYPE_CHECKING:
    from skyiac.state.state import StackState


def leave_to_controller(store: Store, names: Sequence[str], *, is_quick: bool = False) -> None:
    """Starts a controller if one of these clusters needs it, and says so."""
    states = []
    for name in names:
        with suppress(SkyiacError):  # The command has reported a state that cannot be read.
            if (state := store.last_seen(StackId(Kind.CLUSTER, name))).record:
                states.append(state)
    with suppress(SkyiacError):
        if not is_quick:
            from skyiac.controller.handoff import hand_off  # Too slow to load for a quick command.

            hand_off(store, states, lambda said: note(printable(said)), _wake_hosted)
        elif said := background.start_if_needed(store.backend, states, is_quick=True):
            note(printable(said))


def _wake_hosted(store: Store) -> None:
    from skyiac.cli.progress import Display
    from skyiac.controller.hosted.wake import wake

    with (display := Display()).working("Looking for a hosted controller"):
        wake(Store(store.backend, display.context))


def print_controller(store: Store, states: Sequence["StackState"], *, is_text: bool, refresh: bool) -> None:
    """Says where the controller runs, and warns of what it cannot do, or that `states` need one and there is none."""
    from skyiac.cli.clusters import duration

    backend, now = store.backend, time.time()
    try:
        lease = presence.read_lease(backend, recent_will_do=not refresh)
    except SkyiacError as error:
        return warn(printable(f"whether a controller runs is unknown: {error.message}"))
    heard = f"heard from {duration(now - lease.renewed_at)} ago"
    here, own = presence.running_here(backend), background.running(backend)
    trouble = presence.trouble_of(backend, own) if own else None
    if holder := lease.live_holder(now):
        if is_text:
            print(printable(f"Controller: {describe_controller(holder)}, {heard}"))
        for name, problem in lease.problems.items():
            warn(printable(f"the controller cannot go on with {name}: {problem}"))
        is_any_here = bool(here) or background.is_running(backend)
        if holder not in here and lease.problems.keys() & set(lease.failing):
            _tell_of_standby(is_any_here, trouble)
        if not is_any_here:
            _warn_beyond(store, holder, states)
    elif trouble:
        warn(printable(f"the controller on this machine cannot go on with {trouble}"))
    elif background.is_running(backend):
        if is_text:
            print("Controller: in the background on this machine, about to take the lease")
    elif needs := describe_needs(states):
        last = f" (the last was {describe_controller(lease.holder)}, {heard})" if lease.holder else ""
        warn(printable(f"no controller runs{last}, and one is needed to {needs}; `skyiac controller start` starts one"))
    if trouble:
        note("`skyiac controller start` restarts it with the credentials of this shell")
    return None


def _tell_of_standby(is_running: bool, trouble: str | None) -> None:
    """Says whether this machine does what the holder of the lease fails at."""
    if trouble:
        warn(printable(f"nor can the controller on this machine go on with {trouble}"))
    elif is_running:
        note("the controller on this machine tries too, with its own credentials")
    else:
        note("`skyiac controller start` starts one here, which tries too, with the credentials of this shell")


def _warn_beyond(store: Store, holder: Controller, states: Sequence["StackState"]) -> None:
    if not (needs := describe_needs(beyond_holder(store, holder, states))):
        return
    fix = "`skyiac controller start` starts one here"
    if holder.mode == "hosted":
        fix = f"`skyiac controller up` can give it some, and {fix}"
        warn(printable(f"the hosted controller has no credentials to {needs}; {fix}"))
    else:
        warn(printable(f"a controller on this machine is needed to {needs}; {fix}"))
