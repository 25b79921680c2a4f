"""Has the controllers keep off a backend that is being rotated or moved, and starts this machine's again."""

import time

from skyiac.controller import background, presence
from skyiac.controller.wording import describe_controller
from skyiac.errors import SkyiacError
from skyiac.state.backend import Backend
from skyiac.state.backend_status import BUSY
from skyiac.state.context import Event, OperationContext

_TIMEOUT_SECONDS = 600
_POLL_SECONDS = 0.5


def pause(backend: Backend, context: OperationContext) -> None:
    """The backend must be closed: the holder of its lease then gives that up after its round."""
    background.stop(backend)
    presence.request_round(backend)
    deadline, is_announced = time.monotonic() + _TIMEOUT_SECONDS, False
    while holder := presence.read_lease(backend).live_holder(time.time()):
        whom = f"the controller {describe_controller(holder)}"
        if time.monotonic() > deadline:
            raise SkyiacError(BUSY, f"{whom} is still at work", "stop it, and run the command again")
        if not is_announced:
            context.on_event(Event("note", str(backend), message=f"waiting for {whom} to end its round"))
            is_announced = True
        context.interrupt.sleep(_POLL_SECONDS)
