"""`state rotate` and `state move`."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from skyiac.cli.output import ExitCode, Format, FormatOption, YesOption, confirm, note, print_json, say, warn
from skyiac.errors import SkyiacError
from skyiac.text import printable

if TYPE_CHECKING:
    from skyiac.deploy.maintenance.rotate import NewKey
    from skyiac.state.backend import Backend
    from skyiac.state.context import OperationContext
    from skyiac.state.state import StackState
    from skyiac.state.store import Store

NEW_PASSPHRASE = "SKYIAC_NEW_PASSPHRASE"

state_app = typer.Typer(help="Change the keys of the backend, or move it.", rich_markup_mode=None)


@state_app.command()
def rotate(
    new_passphrase_file: Annotated[
        str | None, typer.Option(metavar="FILE", help=f"Holds the new passphrase; - is stdin. Or set {NEW_PASSPHRASE}.")
    ] = None,
    secrets_provider: Annotated[
        str | None, typer.Option(metavar="URL", help="A KMS key to encrypt with, in place of a passphrase.")
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Only give their new keys to the clusters that the last rotation left.")
    ] = False,
    yes: YesOption = False,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Why, for the history.")] = None,
    output: FormatOption = Format.TEXT,
) -> int:
    """Replace the passphrase or KMS key, and every cluster's keys. Jobs go on."""
    from skyiac.cli.progress import Display
    from skyiac.controller.pause import pause
    from skyiac.deploy.maintenance import hold, rotate, unrevoked
    from skyiac.state.history.recording import recorded
    from skyiac.state.store import Store

    display = Display(reason)
    store = _open(display.context)
    given = _given_key(new_passphrase_file, secrets_provider)
    if resume and given:
        raise SkyiacError("usage", "--resume takes no new key", "run it with the one that the backend has now")
    states = hold.all_stacks(store)
    wanted = None if resume else given or _default_key(store.backend)
    if wanted:
        say(f"This encrypts {_counted(states)} in {store.backend} anew, and deletes every earlier state of them.")
        confirm("Rotate?", yes=yes)
    try:
        with display.working("Rotating"), recorded(store, "state rotate") as recording:
            rotated = rotate.rotate(recording.store, wanted, partial(pause, context=store.context))
    except BaseException:
        _resume_controller(store)
        raise
    next_steps = _use_new_key(store, wanted) if wanted else []
    _resume_controller(Store(rotated.backend, store.context))
    left = unrevoked.unrevoked(store.backend, states) if wanted else []
    for each in rotated.waiting:
        then = "gets new keys when it starts" if each.is_off else "still has its old keys"
        (note if each.is_off else warn)(printable(f"{each.name} {then}: {each.reason}"))
    if is_open := not all(each.is_off for each in rotated.waiting):
        next_steps.append("once those with old keys are up and can be reached, run `skyiac state rotate --resume`")
    if output is Format.JSON:
        stacks, waiting = [asdict(each) for each in rotated.stacks], [asdict(each) for each in rotated.waiting]
        print_json({"stacks": stacks, "waiting": waiting, "not_revoked": left, "next_steps": next_steps})
    else:
        print(f"{store.backend} has its new key" + ("." if rotated.waiting else ", and every cluster has its own."))
        _print_list("Not revoked", left)
        _print_list("Next", next_steps)
    return ExitCode.FAILED if is_open else ExitCode.OK


@state_app.command()
def move(
    url: Annotated[str, typer.Argument(metavar="URL", help="A directory, or an s3://, gs:// or azblob:// URL.")],
    store_url: Annotated[
        str | None, typer.Option("--store", metavar="URL", help="Where the store goes, if not beside the stacks.")
    ] = None,
    yes: YesOption = False,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Why, for the history.")] = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Move all stacks and the store to another backend, and leave a pointer to it."""
    from skyiac.cli.progress import Display
    from skyiac.controller.hosted.stack import STACK
    from skyiac.controller.pause import pause
    from skyiac.deploy.maintenance import move
    from skyiac.state import backend_status
    from skyiac.state.backend import Backend
    from skyiac.state.history.recording import recorded
    from skyiac.state.store import Store

    display = Display(reason)
    store = _open(display.context)
    old = store.backend
    new = Backend(_absolute(url), old.secrets_provider, store_url=store_url and _absolute(store_url))
    say(f"This moves {_counted(move.check_move(store, new))} and the store from {old} to {new}.")
    confirm("Move?", yes=yes)
    try:
        with display.working("Moving"):
            moved = move.move(store, new, partial(pause, context=store.context))
    except BaseException:
        _resume_controller(store)
        with recorded(store, "state move", note=f"to {new}"):
            raise
    with recorded(Store(new, store.context), "state move", note=f"from {old}"):
        pass  # Only now, since the history is among what is copied and checked.
    _resume_controller(Store(new, store.context))
    next_steps = [f"in .skyiac.yaml, {backend_status.read(old).new_settings(old)}"]
    if path := not new.is_private and new.generated_passphrase_file:
        next_steps.append(f"give your team the passphrase in {path}, or a new one with `skyiac state rotate`")
    if STACK in moved.stacks:
        next_steps.append("run `skyiac controller up`: the hosted controller has ended, as it knows the old backend")
    if output is Format.JSON:
        stacks = [asdict(each) for each in moved.stacks]
        print_json({"backend": new.url, "stacks": stacks, "left": moved.users_stacks, "next_steps": next_steps})
    else:
        print(f"The stacks and the store are in {new}, and the copy is checked.")
        _print_list("Left, since they belong to other Pulumi programs", moved.users_stacks)
        _print_list("Next", next_steps)


def _open(context: "OperationContext") -> "Store":
    from skyiac.deploy.clusters.connection import open_store
    from skyiac.state.store import Store

    return Store(open_store().backend, context)


def _absolute(url: str) -> str:
    """As the config reads it, but from the current directory."""
    if not url:
        raise SkyiacError("usage", "the URL is empty", "give a directory, or a bucket's URL")
    if "://" in url and not url.startswith("file://"):
        return url
    return f"file://{os.path.abspath(os.path.expanduser(url.removeprefix('file://').partition('?')[0]))}"


def _given_key(file: str | None, provider: str | None) -> "NewKey | None":
    from skyiac.deploy.maintenance.rotate import NewKey

    passphrase = os.environ.pop(NEW_PASSPHRASE, None)  # No program that skyiac starts needs it.
    if sum(each is not None for each in (passphrase, file, provider)) > 1:
        hint = f"give one of {NEW_PASSPHRASE}, --new-passphrase-file and --secrets-provider"
        raise SkyiacError("usage", "there is more than one new key", hint)
    if provider is not None:
        if "://" not in provider:
            raise SkyiacError("usage", "`--secrets-provider` takes a URL", "give it as in `state.secrets_provider`")
        return NewKey(provider=provider)
    if file is not None:
        passphrase = (sys.stdin.read() if file == "-" else Path(file).read_text()).strip()
    return None if passphrase is None else NewKey(_checked(passphrase))


def _checked(passphrase: str) -> str:
    if not passphrase.strip():  # As from a secret that CI does not have.
        raise SkyiacError("invalid-value", "the new passphrase is empty", "make one with `openssl rand -base64 32`")
    if passphrase != passphrase.strip() or "\0" in passphrase:
        message = "the new passphrase has a space or a line break at one of its ends, or a null byte"
        raise SkyiacError("invalid-value", message, "remove that: a file or a variable would not keep it")
    return passphrase


def _default_key(backend: "Backend") -> "NewKey":
    from getpass import getpass

    from skyiac.deploy.maintenance.rotate import NewKey, replaces_generated_passphrase
    from skyiac.state import backend_status

    if backend.secrets_provider or replaces_generated_passphrase(backend):
        backend_status.read(backend).require_key(backend, {})  # A stale checkout would go back to its old key.
        return NewKey(provider=backend.secrets_provider)
    if not sys.stdin.isatty():
        hint = f"set {NEW_PASSPHRASE}, or pass --new-passphrase-file or --secrets-provider"
        raise SkyiacError("needs-confirmation", "there is no terminal to ask for the new passphrase", hint)
    passphrase = _checked(getpass("New passphrase: "))
    if getpass("Once more: ") != passphrase:
        raise SkyiacError("declined", "the two differ, so nothing was changed")
    return NewKey(passphrase)


def _use_new_key(store: "Store", wanted: "NewKey") -> list[str]:
    """Gives the controllers the new key, and returns what is left for the user to do."""
    from skyiac.controller.hosted.stack import STACK
    from skyiac.deploy.maintenance.rotate import replaces_generated_passphrase
    from skyiac.engine.secrets import PASSPHRASE_VARIABLE

    steps, has_new_config = [], wanted.provider != store.backend.secrets_provider
    if has_new_config:
        change = (
            f"set `state.secrets_provider` to {wanted.provider}" if wanted.provider else "remove `secrets_provider`"
        )
        steps.append(f"in .skyiac.yaml, {change}")
    if wanted.passphrase and not replaces_generated_passphrase(store.backend):
        steps.append(f"set {PASSPHRASE_VARIABLE} to the new passphrase: here, in CI and for each teammate")
        os.environ[PASSPHRASE_VARIABLE] = wanted.passphrase
    hosted = store.last_seen(STACK)
    if hosted.record and (has_new_config or (wanted.passphrase and not _renew_hosted(hosted))):
        steps.append("run `skyiac controller up`: the hosted controller cannot work with the old key")
    return steps


def _renew_hosted(state: "StackState") -> bool:
    """Its job has the passphrase as a secret. One that a user has stopped stays so."""
    from skyiac.cli.hosting import bring_up
    from skyiac.controller.hosted.proposal import HostingRequest

    if state.is_stopped and not state.required_record.rest:
        return False
    try:
        bring_up(HostingRequest(), yes=True)
    except SkyiacError as error:
        warn(printable(f"the hosted controller did not get the new passphrase: {error.message}"))
        return False
    return True


def _resume_controller(store: "Store") -> None:
    from skyiac.controller.background import start_if_needed
    from skyiac.state.backend import Kind

    with suppress(SkyiacError):  # The backend is still closed.
        store.require_changeable({})
        if said := start_if_needed(store.backend, (each for each in store.read_all(Kind.CLUSTER) if each.record)):
            note(printable(said))


def _counted(states: Sequence["StackState"]) -> str:
    return f"{len(states)} stack{'s' * (len(states) != 1)}"


def _print_list(title: str, lines: Sequence[str]) -> None:
    if lines:
        print(f"\n{title}:", *(printable(f"  - {line}") for line in lines), sep="\n")
