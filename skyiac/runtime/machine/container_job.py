"""Runs and stops a job's processes inside a container.

They are not children of the supervisor, and often another user's. So a bash script in the container lists and signals
them on request, and `Termination` decides here, as it does for any other job.
"""

from __future__ import annotations

import os
import re
import signal
import sys
from contextlib import suppress
from typing import Iterator, Mapping, Sequence

from skyiac.runtime import process_table, programs
from skyiac.runtime.directory import AgentDirectory, read_text
from skyiac.runtime.loop import Loop, clock
from skyiac.runtime.process_table import OpenFile, Process
from skyiac.runtime.processes import CONTAINER_MARK
from skyiac.runtime.termination import POLL_INTERVAL, Termination

_ASSUMED_GRACE = 30
_TABLE_START, _TABLE_END = b"\x1c", b"\x1d"

# The container's root writes into the node's directories, which the node's own user must be able to sync and remove.
RESTORE_OWNERSHIP = """
for path; do
  [[ -O $HOME ]] || find "$path" -xdev -user 0 -cnewer /.dockerenv -exec chown -h --reference="$HOME" {} +
done 2>/dev/null
"""
PROVIDE_SUDO = """
if ! command -v sudo >/dev/null; then
  sudo() { while [[ $1 == -* ]]; do shift; done; env "$@"; }
  export -f sudo
fi
"""
# Its input is the job's variables and then requests: `L` for a table of the job's processes, on stderr, and
# `K SIGNAL PID`. The end of its input means SIGKILL. It finds the job's processes as `runtime.processes` does.
# The job gets a session of its own, as on a host. At the end of a pipeline, `setsid` leads no group and need not fork.
# Without a command it only oversees a job that another started, until the request `E` says that this has ended.
_JOB_CONTROL = rf"""
mark=$1 is_setup=$2 told='' has_ended='' variables=()
shift 2
while IFS= read -r -d '' pair && [[ $pair ]]; do variables+=("$pair"); done
{PROVIDE_SUDO}
each() {{
  local process limits status=1
  for process in /proc/[0-9]*; do
    limits=''
    read -r -d '' limits <"$process/limits"
    [[ $limits =~ "Max file locks"\ +$mark\  ]] && "$@" "${{process#/proc/}}" && status=0
  done
  return $status
}}
describe() {{
  printf '%s\0' "$(</proc/$1/stat)" "$(</proc/$1/status)" "$(QUOTING_STYLE=literal ls -lq /proc/$1/exe /proc/$1/fd)"
}}
obey() {{
  local request='' number pid
  read -r -n 1 -t 0.05 request
  case $?$request in
    *L) told=yes; {{ printf '\034'; each describe; printf '\035'; }} >&3 ;;
    *K) read -r number pid; kill "-$number" "$pid" ;;
    *E) has_ended=yes ;;
    1) told=yes has_ended=yes; each kill -KILL ;;
  esac
}}
if (($#)); then
  setsid=$(type -P setsid)
  set -m
  : | (ulimit -Sx "$mark" && export "${{variables[@]}}" && exec $setsid "$@") </dev/null 2>&1 &
  job=$!
  set +m
  exec 3>&2 2>/dev/null
  while kill -0 $job; do obey; done
  wait $job
else
  exec 3>&2 2>/dev/null
  until [[ $has_ended ]]; do obey; done
fi
status=$? SECONDS=0
if [[ $told || ! $is_setup ]]; then
  for _ in 1 2 3 4 5; do each kill -0 || break; obey; done  # For the likes of `> >(tee log)`.
  [[ $told ]] || each kill -TERM
  while each kill -0; do obey; [[ $told ]] || ((SECONDS < 30)) || each kill -KILL; done
fi
set -- "$HOME"
{RESTORE_OWNERSHIP}
exit $status
"""


class ContainerJob:
    def __init__(self, directory: AgentDirectory) -> None:
        self._directory = directory
        self._loop = Loop()
        self._termination: Termination | None = None
        self._table: bytearray | None = None
        self._asked_at = 0.0

    def run(
        self,
        docker: Sequence[str],
        docker_env: Mapping[str, str],
        argv: Sequence[str],
        variables: Mapping[str, str],
        *,
        is_setup: bool,
    ) -> int:
        """Run `argv` in the container, and return its exit code. `docker` is the command that precedes it.

        The variables travel on stdin: Docker would show them to anyone who may inspect the container.
        """
        control = ["bash", "-c", _JOB_CONTROL, "skyiac", own_mark(), "yes" if is_setup else "", *argv]
        stdin, self._requests = os.pipe()
        self._replies, stderr = os.pipe()
        ended = programs.start_detached(
            [*docker, *control], self._directory, stdin=stdin, stderr=stderr, env=docker_env
        )
        os.close(stdin)
        os.close(stderr)
        self._loop.on_signal(signal.SIGTERM, self._stop)
        self._loop.watch(self._replies, self._receive)
        self._send(encode_variables(variables))
        self._loop.run()
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        os.close(self._requests)
        return _exit_code(ended)

    def oversee(self, docker: Sequence[str], docker_env: Mapping[str, str], ended: int) -> int:
        """As `run`, for a job that has been started with `own_mark`, and whose exit code `ended` will hold."""

        def on_end() -> None:
            self._loop.ignore(ended)
            self._send(b"E")

        self._loop.watch(ended, on_end)
        self.run(docker, docker_env, (), {}, is_setup=False)
        return _exit_code(ended)

    def _stop(self) -> None:
        if self._termination is None:
            deadline = read_text(self._directory.deadline(os.getpid()))
            self._termination = Termination(clock(), float(deadline) if deadline else clock() + _ASSUMED_GRACE)
            self._ask_for_table()

    def _ask_for_table(self) -> None:
        self._asked_at = clock()
        self._send(b"L")

    def _receive(self) -> None:
        """Read process tables from the script's stderr. Anything outside a table is Docker's own, and is passed on."""
        if not (data := os.read(self._replies, 1 << 16)):
            self._loop.stop()
        for piece in re.split(b"([%s%s])" % (_TABLE_START, _TABLE_END), data):
            if piece == _TABLE_START:
                self._table = bytearray()
            elif self._table is None:
                sys.stderr.buffer.write(piece)
                sys.stderr.flush()
            elif piece == _TABLE_END:
                self._act(list(parse_table(self._table.decode(errors="replace"))))
                self._table = None
            else:
                self._table += piece

    def _act(self, table: Sequence[Process]) -> None:
        if self._termination is not None:
            signals = self._termination.signals(table, clock())
            self._send(b"".join(b"K %d %d\n" % (number, pid) for pid, number in signals))
            self._loop.later(max(POLL_INTERVAL, clock() - self._asked_at), self._ask_for_table)

    def _send(self, data: bytes) -> None:
        with suppress(BrokenPipeError):
            while data:
                data = data[os.write(self._requests, data) :]


def own_mark() -> str:
    """The value of `ulimit -x` by which the processes of this wrapper's job are found in the container."""
    return str(CONTAINER_MARK + os.getpid())


def encode_variables(variables: Mapping[str, str]) -> bytes:
    return b"".join(os.fsencode(f"{name}={value}\0") for name, value in variables.items()) + b"\0"


def _exit_code(ended: int) -> int:
    with open(ended) as status:
        return int(status.read() or 128 + signal.SIGKILL)


def parse_table(text: str) -> Iterator[Process]:
    """Parse a process table.

    Each process has its `stat`, its `status`, and `ls -l` of its `exe` and `fd`, each ended by a NUL.
    """
    fields = iter(text.split("\0"))
    for stat, status, listing in zip(fields, fields, fields):
        program = "".join(re.findall(r"/exe -> (.*)", listing)[:1])
        links = re.findall(r"^l.(.).*? (\d+) -> (.*)", listing, re.MULTILINE)
        files = [OpenFile(int(number), target, mode == "w") for mode, number, target in links]
        if process := process_table.parse(stat, status, program, files):
            yield process
