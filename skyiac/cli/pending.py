"""What commands say and do about a cluster that waits: in the launch queue, or in its target's."""

from dataclasses import replace

from skyiac.cli.follow import worst_code
from skyiac.cli.output import ExitCode, say
from skyiac.client.selection import Selection
from skyiac.errors import SkyiacError
from skyiac.state.backend import Kind, StackId
from skyiac.state.programs.view import WithPrograms
from skyiac.state.queued_launch import QueuedLaunch
from skyiac.state.store import Store
from skyiac.text import printable


def queued_launch(store: Store, name: str) -> QueuedLaunch | None:
    if not StackId.can_have(name):
        return None
    seen = WithPrograms(store).last_seen(stack := StackId(Kind.CLUSTER, name))
    return (store.read(stack) if seen.queued or not seen.exists else seen).queued


def say_launched(store: Store, name: str, jobs: str = "") -> None:
    """Says that the cluster is up, or else why its target has not started its nodes yet."""
    from skyiac.deploy.clusters.agents import why_pending_at_target

    if reason := why_pending_at_target(store, store.last_seen(StackId(Kind.CLUSTER, name))):
        say(printable(f"Cluster {name} waits for its nodes{jobs}. {reason}."))
    else:
        say(f"Cluster {name} is up{jobs}.")


def say_pending(name: str, reason: str) -> None:
    say(printable(f"Cluster {name} waits in the launch queue: {reason}"))


def say_why_pending(store: Store, name: str) -> str:
    """Says and returns the current reason."""
    from skyiac.deploy.launch_queue.reasons import current_reasons

    reason = current_reasons(store, [store.last_seen(StackId(Kind.CLUSTER, name))]).get(name, "it is being launched")
    say_pending(name, reason)
    return reason


def wait_for_launch(store: Store, name: str, *, launches: bool = False, timeout: float | None = None) -> bool:
    """Says why the cluster waits, and returns whether it was launched in time."""
    from skyiac.cli.controller import leave_to_controller
    from skyiac.cli.progress import Display
    from skyiac.controller.pending import await_launch

    display = Display()
    store = Store(store.backend, replace(store.context, on_event=display.context.on_event))
    try:
        told = say_why_pending(store, name)
        leave_to_controller(store, [name])  # It may have to make room first, and this command may be killed.
        with display.working("Waiting in the launch queue"):
            return await_launch(store, StackId(Kind.CLUSTER, name), launches=launches, timeout=timeout, told=told)
    except (KeyboardInterrupt, SkyiacError) as error:
        if isinstance(error, SkyiacError) and error.code != "interrupted":
            raise
        hint = f"`skyiac logs {name}` waits again, and `skyiac down {name}` withdraws it"
        raise SkyiacError("interrupted", f"stopped waiting for {name}, which stays in the launch queue", hint) from None


def own_jobs(store: Store, name: str) -> Selection:
    """Selects the jobs of a cluster's launch. Its record may as yet have only those from before a restart."""
    numbers = store.last_seen(StackId(Kind.CLUSTER, name)).own_jobs
    return Selection([range(number, number + 1) for number in numbers])


def say_missed_outcome(store: Store, name: str, selection: Selection, error: SkyiacError) -> ExitCode:
    """Says how the task's job ended, on a cluster that went off with it unsaved. Raises `error` if that is unknown."""
    from skyiac.controller.pending import own_job_statuses
    from skyiac.deploy.job_records.log_source import may_be_off

    is_about_own_jobs = not selection or selection == own_jobs(store, name)
    if not (is_about_own_jobs and (may_be_off(error) or error.code == "unknown-job")):
        raise error
    if not (statuses := [each.value for each in own_job_statuses(store, StackId(Kind.CLUSTER, name))]):
        raise error
    outcome = " and ".join(dict.fromkeys(statuses))
    say(printable(f"Cluster {name} was launched, its job {outcome}, and it went off before the log was saved."))
    return worst_code(statuses)
