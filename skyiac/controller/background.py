"""Starts and stops the controller that runs in the background on this machine. `daemon` is its process."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from skyiac.controller import presence
from skyiac.controller.hosted.stack import STACK
from skyiac.controller.interval import configured_interval
from skyiac.controller.needs import describe_needs
from skyiac.controller.reach import beyond_holder
from skyiac.controller.settings import write_settings
from skyiac.controller.variables import credential_names
from skyiac.errors import SkyiacError
from skyiac.home import is_flocked, private_directory, skyiac_home, try_flock
from skyiac.lifecycle.lease import Controller
from skyiac.state.backend import Backend
from skyiac.state.context import OperationContext
from skyiac.state.state import StackState
from skyiac.state.store import Store
from skyiac.version import VERSION

DISABLING_VARIABLE = "SKYIAC_NO_CONTROLLER"

_WOULD_START = Controller("", "background", VERSION, "", "", 0)
"""For its rank."""
_STOP_SECONDS = 600
_POLL_SECONDS = 0.05
_SILENT_SECONDS = 2


def lock_file(backend: Backend) -> Path:
    return presence.directory_for(backend) / f"background.{presence.machine_name()}.lock"


def log_file(directory: Path) -> Path:
    return directory / "log"


def command_for(directory: Path) -> list[str]:
    return [sys.executable, "-m", "skyiac.controller.daemon", str(directory)]


def running(backend: Backend) -> Controller | None:
    """Returns the background controller, once it has started."""
    return next((each for each in presence.running_here(backend) if each.mode == "background"), None)


def is_running(backend: Backend) -> bool:
    """Whether there is one, though it may still be starting."""
    return is_flocked(lock_file(backend))


def start_if_needed(backend: Backend, states: Iterable[StackState], *, is_quick: bool = False) -> str | None:
    """Starts one if a cluster needs it and there is none, or only an older one. Returns what to tell the user.

    Call it after the change is stored: a controller that is ending looks at the state once more.
    With `is_quick` it replaces none, and says only that it has started one.
    """
    states, is_disabled = list(states), bool(os.environ.get(DISABLING_VARIABLE))
    if not (needs := describe_needs(states)) or (is_quick and is_disabled):
        return None
    try:
        own = None if is_quick or is_disabled else running(backend)
        if own and _is_outdated(backend, own):
            start(backend, replacing=own)
        elif is_running(backend) or not (needs := _unmet_needs(backend, states, is_quick=is_quick)):
            return None
        elif is_disabled:
            return f"a controller is needed to {needs}, and {DISABLING_VARIABLE} is set; `skyiac watch` is one"
        elif not start(backend):
            return None
    except (SkyiacError, OSError) as error:
        return f"a controller is needed to {needs}, and none could be started: {error}"
    return f"started a controller in the background, to {needs}; it ends when nothing needs it"


def _is_outdated(backend: Backend, own: Controller) -> bool:
    """This command has just worked, so its credentials may be better. A lack of them shows only at a recovery."""
    has_fewer_credentials = presence.credentials_of(backend, own) < credential_names(os.environ)
    return _WOULD_START.outranks(own) or has_fewer_credentials or bool(presence.trouble_of(backend, own))


def _unmet_needs(backend: Backend, states: Sequence[StackState], *, is_quick: bool) -> str | None:
    """Describes the needs that the holder of the lease does not meet, or may turn out not to."""
    lease = presence.read_lease(backend, recent_will_do=is_quick)
    if not (holder := lease.live_holder(time.time())) or _WOULD_START.outranks(holder):
        return describe_needs(states)
    store, is_hosted = Store(backend, OperationContext()), holder.mode == "hosted"
    if is_hosted and not is_quick:
        store.read(STACK)
    who = "the hosted one" if is_hosted else f"the one of {holder.account}"
    if needs := describe_needs(beyond_holder(store, holder, states)):
        return f"{needs}, which {who} {'has no credentials for' if is_hosted else 'cannot reach'}"
    if needs := describe_needs(state for state in states if state.id.name in lease.failing):
        return f"{needs}, at which {who} fails"
    # Whether a teammate's credentials work shows only at a recovery, when no command may be running here.
    if is_hosted or holder in presence.running_here(backend) or os.environ.get(DISABLING_VARIABLE):
        return None
    return f"{describe_needs(states)}, in case {who} cannot"


def start(backend: Backend, replacing: Controller | None = None) -> bool:
    """Returns False if one runs already. It inherits the lock, so that two commands at once start only one.

    One that is `replacing` another waits for the lock instead, so the command need not wait for that one's engines.
    """
    from skyiac.client.user_service import outliving_logout
    from skyiac.engine.variables import with_absolute_paths

    configured_interval()  # So that it is this command which refuses a wrong one.
    directory = private_directory(presence.directory_for(backend))
    env = with_absolute_paths(os.environ) | {"SKYIAC_HOME": str(skyiac_home())}
    with open_lock(backend) as lock:
        if not (take(lock.fileno()) or replacing):
            return False
        write_settings(directory, backend, env)
        with open(os.open(log_file(directory), os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "ab") as log:
            # Through a shell that ends at once, so that it is no child of a program which calls `up`.
            argv = ["sh", "-c", '"$@" &', "sh", *outliving_logout(), *command_for(directory), str(lock.fileno())]
            subprocess.run(
                argv,
                cwd=directory,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[lock.fileno()],
                start_new_session=True,
                check=True,
            )
    if replacing:
        _terminate(replacing)
    return True


def stop(backend: Backend, on_delay: Callable[[], None] = lambda: None) -> bool:
    """Waits until it has ended, and returns whether there was one. Its engines first finish their steps."""
    from skyiac.client import user_service

    began, signalled, is_delayed = time.monotonic(), None, False
    while is_running(backend):
        if (own := running(backend)) and own != signalled:
            _terminate(signalled := own)
        if not is_delayed and (is_delayed := time.monotonic() - began > _SILENT_SECONDS):
            on_delay()
        if time.monotonic() - began > _STOP_SECONDS:
            raise SkyiacError("timed-out", "the controller has not ended yet", "`skyiac controller logs` shows why")
        time.sleep(_POLL_SECONDS)
    user_service.disable(service_name(presence.directory_for(backend)))
    return signalled is not None


def _terminate(controller: Controller) -> None:
    with suppress(ProcessLookupError):
        os.kill(controller.pid, signal.SIGTERM)
        os.kill(controller.pid, signal.SIGCONT)  # It may have been suspended.


def service_name(directory: Path) -> str:
    from skyiac.client.user_service import name_for

    return name_for("controller", directory)


def open_lock(backend: Backend) -> IO[bytes]:
    return open(os.open(lock_file(backend), os.O_RDWR | os.O_CREAT, 0o600), "rb")


def take(lock: int) -> bool:
    """Whoever tests the lock holds it for an instant, so one failure proves nothing."""
    for _ in range(5):
        if try_flock(lock):
            return True
        time.sleep(0.01)
    return False
