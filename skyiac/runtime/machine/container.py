"""A node's container. It lives as long as the node, so what `setup` installs is there for every job."""

from __future__ import annotations

import csv
import io
import os
import signal
import sys
import tempfile
from contextlib import suppress
from typing import Any, Iterator, Mapping, Sequence

from skyiac.runtime import programs
from skyiac.runtime.directory import AgentDirectory, Settings
from skyiac.runtime.wire import RefusalError

_INFINIBAND = "/dev/infiniband"
_LOGIN = tuple(f"SKYPILOT_DOCKER_{part}" for part in ("SERVER", "USERNAME", "PASSWORD"))

# The container's root writes into the node's directories, which the node's own user must be able to sync and remove.
_HAND_BACK = """
for path; do
  [[ -O $HOME ]] || find "$path" -xdev -user 0 -cnewer /.dockerenv -exec chown -h --reference="$HOME" {} +
done 2>/dev/null
"""
# Docker's processes are no children of the supervisor, so this stands in for it. Its input is the job's variables,
# then a byte for SIGTERM, and its end means SIGKILL. It finds the job's processes as `runtime.processes` does.
_TENDER = rf"""
mark=$1 is_setup=$2 told='' variables=()
shift 2
while IFS= read -r -d '' pair && [[ $pair ]]; do variables+=("$pair"); done
if ! command -v sudo >/dev/null; then
  sudo() {{ while [[ $1 == -* ]]; do shift; done; env "$@"; }}
  export -f sudo
fi
signal() {{
  local process status=1
  for process in /proc/[0-9]*; do
    [[ $(<"$process/limits") =~ "Max file locks"\ +$mark\  ]] && kill "-$1" "${{process#/proc/}}" && status=0
  done
  return $status
}}
obey() {{
  read -r -n 1 -t 0.05
  case $? in 0) told=yes && signal TERM ;; 1) told=yes && signal KILL ;; esac
}}
set -m
(ulimit -Sx "$mark" && export "${{variables[@]}}" && exec "$@") </dev/null &
job=$!
set +m
exec 2>/dev/null
while kill -0 $job; do obey; done
wait $job
status=$? SECONDS=0
if [[ $told || ! $is_setup ]]; then
  [[ $told ]] || signal TERM
  while signal 0; do obey; [[ $told ]] || ((SECONDS < 30)) || signal KILL; done
fi
set -- "$HOME"
{_HAND_BACK}
exit $status
"""


class Container:
    """`spec` has the `image`, more `options` for `docker run`, the task's `paths`, and the `buckets` that it mounts."""

    def __init__(self, directory: AgentDirectory, spec: Mapping[str, Any], env: Mapping[str, str]) -> None:
        self._directory = directory
        self._settings = directory.read_settings()
        self._spec = spec
        self._env = env
        self._name = programs.tag_of(directory.path)

    def ensure(self, variables: Mapping[str, str]) -> None:
        """`variables` are the job's, which may hold a login for the registry."""
        state = self._docker("container", "inspect", "--format={{.State.Running}}", self._name, may_fail=True)
        if state == "true":
            return
        if state is None:
            if self._docker("image", "inspect", "--format=there", "--", self._spec["image"], may_fail=True) is None:
                self._pull(variables)
            self._docker("create", f"--name={self._name}", *creation_arguments(self._spec, self._settings))
        self._docker("start", self._name)
        if self._docker("exec", self._name, "bash", "-c", "true", may_fail=True) is None:
            self._docker("rm", "--force", self._name)
            raise RefusalError("bad-image", f"{self._spec['image']} has no bash, or it does not run on this machine")

    def run(self, argv: Sequence[str], variables: Mapping[str, str], *, is_setup: bool) -> int:
        """The variables travel on stdin: Docker would show them to anyone who may inspect the container."""
        variables = {**variables, **self._visible_devices(variables)}
        tender = ["bash", "-c", _TENDER, "skyiac", str(10**9 + os.getpid()), "yes" if is_setup else "", *argv]
        theirs, orders = os.pipe()
        command = ["docker", "exec", "--interactive", self._name, *tender]
        ended = programs.start_apart(command, self._directory, stdin=theirs, env=self._env)
        os.close(theirs)
        with open(orders, "wb", buffering=0) as lifeline, open(ended) as status:
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
            signal.signal(signal.SIGTERM, lambda *_: _tell(lifeline, b"T"))
            _tell(lifeline, b"".join(os.fsencode(f"{name}={value}\0") for name, value in variables.items()) + b"\0")
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
            code = int(status.read() or 128 + signal.SIGKILL)
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
        return code

    def attach(self, argv: Sequence[str], variables: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
        """The command, and its environment, that runs `argv` inside on this process's own streams."""
        variables = {**variables, **self._visible_devices(variables)}
        del variables["HOME"]  # The container has it already, and Docker needs the user's own.
        options = ["--interactive", *["--tty"] * os.isatty(0), *(f"--env={name}" for name in variables)]
        return ["docker", "exec", *options, self._name, *argv], {**variables, **self._env}

    def hand_back(self) -> None:
        self._docker("start", self._name, may_fail=True)
        targets = [target for _, target, read_only in _mounts(self._spec, self._settings) if not read_only]
        self._docker("exec", self._name, "bash", "-c", _HAND_BACK, "skyiac", *targets, may_fail=True)

    def _visible_devices(self, variables: Mapping[str, str]) -> dict[str, str]:
        """The container has only the node's GPUs, and numbers them from 0."""
        ids = _gpu_ids(self._settings)
        given = [name for name in variables.get("CUDA_VISIBLE_DEVICES", "").split(",") if name in ids]
        inside = [str(ids.index(name)) if name.isdigit() else name for name in given]
        return {"CUDA_VISIBLE_DEVICES": ",".join(inside)} if inside else {}

    def _pull(self, variables: Mapping[str, str]) -> None:
        image = self._spec["image"]
        print(f"skyiac: pulling {image}", file=sys.stderr, flush=True)
        if not all(name in variables for name in _LOGIN[1:]):
            self._docker("pull", "--quiet", "--", image)
            return
        server, user, password = (variables.get(name, "") for name in _LOGIN)
        with tempfile.TemporaryDirectory(dir=self._directory.path) as config:  # The login is gone with it.
            login = ["login", f"--username={user}", "--password-stdin", "--", *filter(None, [server])]
            self._docker(*login, config=config, stdin=password)
            first, slash, _ = image.partition("/")
            names_registry = bool(slash) and (first == "localhost" or "." in first or ":" in first)
            host = server.rpartition("://")[2].partition("/")[0]
            full_name = image if names_registry or host in ("", "docker.io", "index.docker.io") else f"{host}/{image}"
            self._docker("pull", "--quiet", "--", full_name, config=config)
            if full_name != image:
                self._docker("tag", "--", full_name, image)

    def _docker(self, *arguments: str, may_fail: bool = False, config: str = "", stdin: str = "") -> str | None:
        env = {**self._env, "DOCKER_CONFIG": config} if config else self._env
        done = programs.run(["docker", *arguments], env, input=stdin)
        if done.returncode == 0 or may_fail:
            return None if done.returncode else done.stdout.strip()
        hint = None
        if "could not select device driver" in done.stderr:
            hint = "install the NVIDIA Container Toolkit on the machine, and restart Docker"
        elif arguments[0] in ("pull", "login"):
            hint = f"check `image_id`; a private image needs {', '.join(_LOGIN)} under `secrets`"
        said = programs.last_line(done.stderr.partition("\nError: failed to start")[0].partition("\nSee '")[0])
        raise RefusalError("container-failed", f"`docker {arguments[0]}` failed: {said}", hint)


def stop(agent_dir: str, env: Mapping[str, str]) -> None:
    programs.run(["docker", "stop", programs.tag_of(agent_dir)], env)


def remove(agent_dir: str, env: Mapping[str, str]) -> None:
    programs.run(["docker", "rm", "--force", "--volumes", programs.tag_of(agent_dir)], env)


def creation_arguments(spec: Mapping[str, Any], settings: Settings, infiniband: str = _INFINIBAND) -> list[str]:
    memory_mib = int(settings.members[settings.rank].memory_gib * 1024)
    arguments = ["--init", "--network=host", "--user=0:0", f"--shm-size={memory_mib}m", "--no-healthcheck"]
    arguments += [f"--env=HOME={settings.home}", f"--workdir={settings.home}/sky_workdir"]
    # CUDA images ask for every GPU, and get them where NVIDIA's runtime is the default.
    ids = ",".join(_gpu_ids(settings))
    arguments.append(f'--gpus="device={ids}"' if ids else "--env=NVIDIA_VISIBLE_DEVICES=void")
    if os.path.isdir(infiniband):
        arguments += [f"--device={infiniband}", "--cap-add=IPC_LOCK", "--ulimit=memlock=-1"]
    for source, target, read_only in _mounts(spec, settings):
        fields = ["type=bind", f"source={source}", f"target={target}", *["readonly"] * read_only]
        if spec["buckets"] and target == settings.home:
            fields.append("bind-propagation=rslave")  # A bucket that is mounted anew shows inside as well.
        row = io.StringIO()
        csv.writer(row).writerow(fields)
        arguments.append(f"--mount={row.getvalue().rstrip()}")
    return [*arguments, *spec["options"], "--entrypoint=tail", "--", spec["image"], "-f", "/dev/null"]


def _mounts(spec: Mapping[str, Any], settings: Settings) -> Iterator[tuple[str, str, bool]]:
    """The source, the target, and whether it is read-only."""
    yield settings.home, settings.home, False
    for target, bind in settings.binds.items():
        yield bind["source"], target, bind["read_only"]
    for path in spec["paths"]:
        if path.startswith("~/"):  # If it is a link, what it points to must be there too.
            place = f"{settings.home}{path[1:]}"
            if os.path.islink(place):
                yield os.path.realpath(place), os.path.normpath(os.path.join(place, "..", os.readlink(place))), False
        elif not any(f"{path}/".startswith(f"{target}/") for target in settings.binds):
            yield os.path.realpath(path), path, False


def _gpu_ids(settings: Settings) -> list[str]:
    return sorted((name for _, name in settings.members[settings.rank].devices), key=lambda name: (len(name), name))


def _tell(lifeline: Any, data: bytes) -> None:
    with suppress(BrokenPipeError):
        while data:
            data = data[lifeline.write(data) :]
