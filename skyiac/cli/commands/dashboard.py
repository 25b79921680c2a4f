"""`dashboard`."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from skyiac.cli.output import say


def dashboard(
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, metavar="N", help="By default 46590, or any free one.")
    ] = None,
    no_open: Annotated[bool, typer.Option("--no-open", help="Only print the address.")] = False,
) -> None:
    """Serve a web page of clusters, queues, logs and cost. Only this machine can reach it."""
    from skyiac.dashboard.server import serve
    from skyiac.deploy.clusters.connection import open_store
    from skyiac.home import skyiac_home

    redirect = skyiac_home() / f"dashboard-{os.getpid()}.html"

    def announce(address: str) -> None:
        say("The dashboard is at this address. Whoever has it can read logs and cancel jobs. Ctrl-C ends it.")
        print(address, flush=True)
        if not no_open and _has_desktop():
            _open_in_browser(address, redirect)

    try:
        serve(open_store(), port, announce)
    finally:
        redirect.unlink(missing_ok=True)


def _has_desktop() -> bool:
    """Whether a graphical browser can open. Otherwise Python would start a text browser in this terminal."""
    return sys.platform == "darwin" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))


def _open_in_browser(address: str, redirect: Path) -> None:
    """Opens `address` through a private redirect file, since all users can read a browser's command line."""
    import threading
    import webbrowser

    from skyiac.home import write_private

    write_private(redirect, f'<!doctype html><meta http-equiv="refresh" content="0;url={address}">\n'.encode())
    threading.Thread(target=webbrowser.open, args=(redirect.as_uri(),), daemon=True).start()
