"""The steps of `controller up`: say what the controller will reach, apply, and wait until it runs."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from skyiac.cli.applying import show_and_apply
from skyiac.cli.billing import BillingSummary
from skyiac.cli.output import exit_callbacks, say, styled
from skyiac.cli.previews import money
from skyiac.cli.progress import Display
from skyiac.controller.hosted.access import Reach
from skyiac.controller.hosted.proposal import HostingRequest, propose_controller
from skyiac.controller.hosted.settings import Settings
from skyiac.controller.hosted.stack import STACK
from skyiac.controller.hosted.startup import await_start
from skyiac.deploy.apply.autostop import release_autostop
from skyiac.deploy.preview.proposal import Proposal
from skyiac.state.store import Store
from skyiac.text import printable


def bring_up(request: HostingRequest, *, yes: bool) -> None:
    display, billing = Display(), BillingSummary()

    @contextmanager
    def proposing() -> Iterator[Proposal]:
        with propose_controller(request, display.context) as (proposal, reaches):
            exit_callbacks.append(billing.report)
            say("\n".join(describe_reaches(reaches)))
            yield proposal

    # It keeps no state, so nothing is lost with its node.
    proposal, _ = show_and_apply(
        billing.tracking(proposing()), display, yes=yes, allow_loss=[STACK.name], command="controller up"
    )
    store = Store(proposal.store.backend, display.context)
    release_autostop(store, [STACK.name])
    with display.working("Installing the controller"):
        await_start(store)
    exit_callbacks.remove(billing.report)
    state = store.last_seen(STACK)
    idle = f"stops itself once nothing has needed it for {Settings.of(state).idle_seconds // 60} min"
    say(f"The controller is on {state.summary.infra}. It bills {money(state.summary.hourly)}, and {idle}.")
    say("`skyiac controller logs` shows what it does, and `skyiac controller down` deletes it.")


def describe_reaches(reaches: Sequence[Reach]) -> Iterator[str]:
    yield "The controller will reach:"
    for each in (each for each in reaches if each.origin):
        yield printable(f"  {each.need.title}, with {each.origin}" + (f"; {each.caveat}" if each.caveat else ""))
    if failures := [(each.need.title, each.failure) for each in reaches if each.failure]:
        yield styled("It will not reach:", "yellow", sys.stderr)
    for title, failure in failures:
        yield printable(f"  {title}: {failure.message}" + (f"; {failure.hint}" if failure.hint else ""))
    yield ""
