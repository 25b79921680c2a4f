"""What a command does for the clusters that it leaves: it makes sure that a controller has them."""

import os
import time
from collections.abc import Callable, Sequence

from skyiac.controller import background, presence
from skyiac.controller.announce import announce_controller
from skyiac.controller.hosted.wake import wake
from skyiac.controller.needs import describe_needs
from skyiac.state.state import StackState
from skyiac.state.store import Store


def hand_off(
    store: Store, states: Sequence[StackState], tell: Callable[[str], None], wake: Callable[[Store], object] = wake
) -> None:
    """`wake` starts a stopped hosted controller. The one here would too, but in CI it ends with the command."""
    presence.request_round(store.backend)
    try:
        if describe_needs(states) and _may_be_stopped_elsewhere(store):
            wake(store)
    finally:
        if said := background.start_if_needed(store.backend, states):
            tell(said)
    announce_controller(store, states)


def _may_be_stopped_elsewhere(store: Store) -> bool:
    if store.backend.directory or os.environ.get(background.DISABLING_VARIABLE):
        return False
    holder = presence.read_lease(store.backend).live_holder(time.time())
    return not (holder and holder.mode == "hosted")
