"""Starts a node's agent whenever its machine boots: by systemd where that is allowed, and otherwise by cron."""

from __future__ import annotations

import glob
import os
import re
import shlex
import socket
from contextlib import suppress
from typing import Sequence

from skyiac.runtime.directory import AgentDirectory, read_text, remove
from skyiac.runtime.machine import logind
from skyiac.runtime.programs import locked, login_home, name_for_path, run

_SYSTEM_UNITS = "/etc/systemd/system"
_OUR_LINGER = "# skyiac turned lingering on, and turns it off with its last unit."


def start_service(directory: AgentDirectory, python: str, *, may_sudo: bool) -> bool:
    """Enable and start a systemd service for the agent. False where that is not allowed."""
    name, argv = name_for_path(directory.path), _command(directory, python, "serve")
    if not os.path.isdir("/run/systemd/system"):
        return False
    with locked(login_home()):
        return ((may_sudo or os.getuid() == 0) and _enable_for_system(name, argv)) or _enable_for_user(name, argv)


def add_to_cron(directory: AgentDirectory, python: str) -> bool:
    """Add an `@reboot` line for the agent.

    False where that is not allowed; the first command after a boot then starts the agent.
    """
    name = name_for_path(directory.path)
    # A bridge with no input starts the agent and ends. cron reads `%` as a line's end, and cannot quote a real one.
    command = shlex.join(_command(directory, python, "bridge")).replace("%", r"\%")
    with locked(login_home()):
        return "\n" not in command and _set_cron_line(name, f"@reboot {command} </dev/null >/dev/null 2>&1 # {name}\n")


def disable(directory: AgentDirectory) -> None:
    name = name_for_path(directory.path)
    with locked(login_home()):
        if os.path.exists(unit := f"{_SYSTEM_UNITS}/{name}.service"):
            run(_as_root("systemctl", "disable", "--now", name))
            run(_as_root("sh", "-c", 'rm "$0" && systemctl daemon-reload', unit))
        if (text := read_text(f"{_user_units()}/{name}.service")) is not None:
            _disable_for_user(name, text)
        _set_cron_line(name, "")


def is_administrator() -> bool:
    """Whether the user is in an admin group. Even a failed sudo is logged, so on a shared machine only they try it."""
    return not {"sudo", "wheel", "admin", "root"}.isdisjoint(run(["id", "-Gn"]).stdout.split())


def _command(directory: AgentDirectory, python: str, name: str) -> list[str]:
    return [python, "-I", "-S", directory.zipapp, name, directory.path]


def _enable_for_system(name: str, argv: Sequence[str]) -> bool:
    unit = _unit(argv, "multi-user.target", f"User={os.getuid()}")
    script = 'cat >"$0/$1.service" && systemctl daemon-reload && systemctl enable --now "$1"'
    return run(_as_root("sh", "-c", script, _SYSTEM_UNITS, name), input=unit).returncode == 0


def _enable_for_user(name: str, argv: Sequence[str]) -> bool:
    """Enable a user unit, and lingering, without which it would neither start at boot nor survive a logout."""
    is_ours = any(_OUR_LINGER in text for text in _units_on_this_host())
    if not logind.is_lingering():
        if not logind.set_lingering(True, may_sudo=is_administrator()):
            return False
        is_ours = True
    unit = _unit(argv, "default.target", _OUR_LINGER if is_ours else "")
    os.makedirs(_user_units(), exist_ok=True)
    with open(f"{_user_units()}/{name}.service", "w") as file:
        file.write(unit)
    if _user_systemctl("daemon-reload") == 0 and _user_systemctl("enable", "--now", name) == 0:
        return True
    _disable_for_user(name, unit)
    return False


def _disable_for_user(name: str, unit: str) -> None:
    _user_systemctl("disable", "--now", name)
    remove(f"{_user_units()}/{name}.service")
    _user_systemctl("daemon-reload")
    for directory in (f"{_user_units()}/default.target.wants", _user_units()):
        with suppress(OSError):
            os.removedirs(directory)
    if _OUR_LINGER in unit and not _units_on_this_host():
        logind.set_lingering(False, may_sudo=is_administrator())


def _unit(argv: Sequence[str], wanted_by: str, extra: str) -> str:
    return (
        f"[Unit]\nDescription=skyiac agent\nAfter=network.target remote-fs.target docker.service\n{_this_host()}\n"
        f"[Service]\nExecStart={' '.join(map(_for_systemd, argv))}\nRestart=always\n{extra}\n"
        # The agent ends its jobs itself, so that they count as interrupted. One job's lack of memory ends no other.
        "KillMode=mixed\nOOMPolicy=continue\nTasksMax=infinity\nLimitMEMLOCK=infinity\n"
        f"[Install]\nWantedBy={wanted_by}\n"
    )


def _this_host() -> str:
    """A unit condition that matches only this host, since a lab's machines often share their homes and user units."""
    machine_id = (read_text("/etc/machine-id") or "").strip()
    return f"ConditionHost={machine_id or socket.gethostname()}"


def _units_on_this_host() -> list[str]:
    texts = (read_text(path) or "" for path in glob.glob(f"{glob.escape(_user_units())}/skyiac-*.service"))
    return [text for text in texts if _this_host() in text]


def _for_systemd(word: str) -> str:
    escaped = re.sub(r'[\\"\x00-\x1f]', lambda match: f"\\x{ord(match[0]):02x}", word)
    return '"{}"'.format(escaped.replace("%", "%%").replace("$", "$$"))


def _set_cron_line(name: str, line: str) -> bool:
    listing = run(["crontab", "-l"])
    if listing.returncode and "no crontab" not in listing.stderr:
        return False  # Writing now could wipe a table that merely could not be read.
    others = [old for old in listing.stdout.splitlines(keepends=True) if not old.rstrip().endswith(f"# {name}")]
    table = "".join([*others, line])
    return table == listing.stdout or run(["crontab", "-" if table else "-r"], input=table).returncode == 0


def _user_units() -> str:
    return f"{login_home()}/.config/systemd/user"


def _user_systemctl(*arguments: str) -> int:
    return run(
        ["systemctl", "--user", *arguments], {"XDG_RUNTIME_DIR": f"/run/user/{os.getuid()}", **os.environ}
    ).returncode


def _as_root(*argv: str) -> list[str]:
    return [*(["sudo", "-n"] if os.getuid() else []), *argv]
