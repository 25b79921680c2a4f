"""The entry point: runs a command, and turns every way of failing into one message and an exit code."""

import gc
import io
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from typing import NoReturn

import typer

from skyiac.cli.app import build_app
from skyiac.cli.output import ExitCode, discard, exit_callbacks, print_json, say, styled
from skyiac.errors import SkyiacError

_EXIT_CODES = {"usage": ExitCode.USAGE, "unknown-job": ExitCode.JOB_UNKNOWN, "interrupted": ExitCode.INTERRUPTED}
_TERMINATION_SIGNALS = (signal.SIGTERM, signal.SIGHUP)


def main() -> NoReturn:
    _open_closed_streams()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # As stderr does, for a name that the locale cannot spell.
    for number in (signal.SIGINT, *_TERMINATION_SIGNALS):
        if signal.getsignal(number) != signal.SIG_IGN:  # As under `nohup`.
            signal.signal(number, _interrupt)
    gc.set_threshold(300_000)  # Imports make many objects and little garbage.
    status = run(sys.argv[1:])
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:  # Python would try again as it exits, and report that.
            discard(stream)
    gc.freeze()  # Nor is there any use in a last collection.
    sys.exit(status)


def _open_closed_streams() -> None:
    """Opens the null device for each closed standard stream, or the next file or socket would get its descriptor."""
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(sys, name) is None:
            os.dup2(os.open(os.devnull, os.O_RDWR), number)
            os.set_inheritable(number, True)
            setattr(sys, name, os.fdopen(number, "w" if number else "r", errors="backslashreplace"))


def _interrupt(*_: object) -> NoReturn:
    """Treats a CI timeout or a closed terminal as a first Ctrl-C, never as a second, which would stop the engine."""
    for number in _TERMINATION_SIGNALS:
        signal.signal(number, lambda *_: None)
    raise KeyboardInterrupt


def run(arguments: Sequence[str]) -> int:
    status = _run_command(arguments)
    with suppress(KeyboardInterrupt):
        while exit_callbacks:
            exit_callbacks.pop(0)()
    return status


def _run_command(arguments: Sequence[str]) -> int:
    # `--debug` and `--format json` are read here, since they also govern a command line that does not parse.
    split = arguments.index("--") if "--" in arguments else len(arguments)
    ours = [word for word in arguments[:split] if word != "--debug"]
    wants_json = "--format=json" in ours or ("--format", "json") in pairwise(ours)
    is_exec = ours[:1] == ["exec"]  # It drops `--debug` itself, unless that belongs to the command which it runs.
    try:
        status = build_app(ours[0] if ours else None)(
            list(arguments) if is_exec else [*ours, *arguments[split:]], prog_name="skyiac", standalone_mode=False
        )
        sys.stdout.flush()
    except BrokenPipeError:
        discard(sys.stdout)  # The reader, such as `head`, has had enough.
        return ExitCode.FAILED
    except (Exception, KeyboardInterrupt) as error:
        if len(ours) < split:
            say(traceback.format_exc().rstrip())
        failure = _as_failure(error)
        with suppress(OSError):  # The failure may be that stdout cannot be written.
            _report(failure, wants_json)
        return _EXIT_CODES.get(failure.code, ExitCode.FAILED)
    return status if isinstance(status, int) else ExitCode.OK


def _as_failure(error: BaseException) -> SkyiacError:
    if isinstance(error, SkyiacError):
        return error
    if isinstance(error, typer.TyperException):
        command = getattr(getattr(error, "ctx", None), "command_path", "skyiac")
        return SkyiacError("usage", error.format_message(), f"see `{command} --help`")
    if isinstance(error, KeyboardInterrupt | typer.Abort):
        return SkyiacError("interrupted", "interrupted")
    if isinstance(error, UnicodeEncodeError) and error.reason == "surrogates not allowed":
        message = "an argument, an environment variable or a file's name is not valid UTF-8"
        return SkyiacError("bad-encoding", message, "convert it, as `iconv -f latin1 -t utf-8` does")
    if isinstance(error, OSError) and error.strerror:
        message = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
        return SkyiacError("os-error", message, _hint_for(error))
    return SkyiacError(
        "internal", f"{type(error).__name__}: {error}", "this is a bug in skyiac; --debug shows where it happened"
    )


def _hint_for(error: OSError) -> str | None:
    from skyiac.home import FULL_DISK, skyiac_home

    if error.errno in FULL_DISK:
        return "free some space, and run the command again"
    home, path = f"{skyiac_home()}/", f"{error.filename}/"
    if path.startswith(home) or home.startswith(path):
        return (
            f"skyiac keeps its files in {skyiac_home()}: make that a directory which you may write, or set SKYIAC_HOME"
        )
    return None


def _report(failure: SkyiacError, wants_json: bool) -> None:
    from skyiac.cli.diagnostics import report  # A command that succeeds does not pay for these.
    from skyiac.compiler.diagnostics import InvalidInputError

    diagnostics = failure.diagnostics if isinstance(failure, InvalidInputError) else ()
    if diagnostics:
        report(diagnostics)
    else:
        say(f"{styled('error', 'red', sys.stderr)}: {failure.message}")
        if failure.hint:
            say(f"{styled('help', 'cyan', sys.stderr)}: {failure.hint}")
    if wants_json:
        error = {"code": failure.code, "message": failure.message, "hint": failure.hint}
        print_json({"error": error, "diagnostics": [diagnostic.to_json() for diagnostic in diagnostics]})
