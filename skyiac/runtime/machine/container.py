"""A node's container. It lives as long as the node, so what `setup` installs is there for every job.

Docker fixes a container's GPUs when it makes it. So a job that has fewer than the node gets a container of its own,
which Docker lets open only those. That one joins the node's processes and takes the node's files as its root: unlike
a copy of them, this costs no time, and keeps what the job writes.
"""

from __future__ import annotations

import csv
import io
import os
import sys
from contextlib import suppress
from typing import Any, Iterator, Mapping, Sequence

from skyiac.runtime import programs
from skyiac.runtime.directory import AgentDirectory, Settings
from skyiac.runtime.machine import gpu_devices, rdma
from skyiac.runtime.machine.container_job import RESTORE_OWNERSHIP, ContainerJob
from skyiac.runtime.machine.docker import Docker
from skyiac.runtime.wire import AgentError

_INFINIBAND = "/dev/infiniband"
_NODE_LABEL = "skyiac.node"
# `docker.run_options` may have undone what a job's own container relies on.
_IMAGE_IF_JOINABLE = (
    '{{if and (eq .Config.User "0:0") (not .HostConfig.PidMode) (not .HostConfig.Privileged)}}{{.Image}}{{end}}'
)
_JOIN = """
chroot=$(PATH=$PATH:/usr/sbin:/sbin type -P chroot)
exec "${chroot:-chroot}" /proc/1/root bash -c 'cd "$0" && exec "$@"' "$PWD" "$@"
"""


class Container:
    """The node's container.

    `spec` has the `image`, more `options` for `docker run`, the task's `paths`, and the `buckets` that it mounts.
    """

    def __init__(self, directory: AgentDirectory, spec: Mapping[str, Any], env: Mapping[str, str]) -> None:
        self._directory = directory
        self._settings = directory.read_settings()
        self._spec = spec
        self._docker = Docker(env)
        self._name = programs.name_for_path(directory.path)

    def ensure(self, variables: Mapping[str, str]) -> None:
        """Create and start the container, if necessary. `variables` are the job's, which may hold a registry login."""
        docker = self._docker
        state = docker.try_call("container", "inspect", "--format={{.State.Running}}", self._name)
        if state == "true":
            return
        if state is None:
            image = docker.provide_image(self._spec["image"], variables, self._directory.path)
            self._provide_gpu_files(image)
            arguments = [*_mount_options(self._spec, self._settings), *self._options(_gpu_ids(self._settings))]
            idle = ["--entrypoint=tail", "--", image, "-f", "/dev/null"]
            docker.call("create", f"--name={self._name}", "--init", *arguments, *idle)
            docker.call("start", self._name)
        else:
            self._start_again()
        if docker.try_call("exec", self._name, "bash", "-c", "true") is None:
            docker.call("rm", "--force", self._name)
            raise AgentError("bad-image", f"{self._spec['image']} has no bash, or it does not run on this machine")
        if state is None and os.path.isdir(_INFINIBAND):
            rdma.provide_libraries(docker, self._name)

    def refresh_mounts(self, mount_points: Sequence[str]) -> None:
        """Restart the container if a bucket was remounted, as for new keys. It would keep writing to the old mount."""
        docker, name = self._docker, self._name
        table = docker.call("exec", name, "bash", "-c", 'echo "$(</proc/self/mountinfo)"')
        seen = {line.split()[2] for line in table.splitlines()}
        devices = (os.stat(path).st_dev for path in mount_points)
        if seen.issuperset(f"{os.major(device)}:{os.minor(device)}" for device in devices):
            return
        cause = "a bucket was remounted, which the container sees only after a restart"
        is_in_use = docker.call("inspect", "--format={{if .ExecIDs}}yes{{end}}", name)
        if is_in_use or docker.call("ps", "--quiet", f"--filter=label={_NODE_LABEL}={name}"):
            raise AgentError("container-failed", cause, "let its other jobs and shells end, and run this job again")
        print(f"skyiac: {cause}; its files stay", file=sys.stderr, flush=True)
        docker.call("restart", name)

    def run(self, argv: Sequence[str], variables: Mapping[str, str], *, is_setup: bool) -> int:
        entry, gpus = self._entry_arguments(variables)
        variables = {**variables, **_renumbered(variables, gpus)}
        job = ContainerJob(self._directory)
        return job.run(["docker", *entry], self._docker.env, argv, variables, is_setup=is_setup)

    def run_on_terminal(self, argv: Sequence[str], variables: Mapping[str, str], job_id: str) -> int:
        from skyiac.runtime.machine import container_terminal

        (command, *entry), gpus = self._entry_arguments(variables)
        variables = {**variables, **_renumbered(variables, gpus)}
        job = ContainerJob(self._directory)
        docker = ["docker", command, *container_terminal.OPTIONS, *entry]
        with container_terminal.started(self._directory, job_id, docker, self._docker.env, argv, variables) as ended:
            return job.oversee(["docker", "exec", "--interactive", self._name], self._docker.env, ended)

    def attach(self, argv: Sequence[str], variables: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
        """The command, and its environment, that runs `argv` inside on this process's own streams."""
        variables = {**variables, **_renumbered(variables, _gpu_ids(self._settings))}
        del variables["HOME"]  # The container has it already, and Docker needs the user's own.
        options = ["--interactive", *["--tty"] * os.isatty(0), *(f"--env={name}" for name in variables)]
        return ["docker", "exec", *options, self._name, *argv], {**variables, **self._docker.env}

    def restore_ownership(self) -> None:
        with suppress(AgentError):
            self._start_again()
        targets = [target for _, target, read_only in _mounts(self._spec, self._settings) if not read_only]
        self._docker.try_call("exec", self._name, "bash", "-c", RESTORE_OWNERSHIP, "skyiac", *targets)

    def _start_again(self) -> None:
        self._provide_gpu_files(self._docker.call("container", "inspect", "--format={{.Image}}", self._name))
        self._docker.call("start", self._name)

    def _provide_gpu_files(self, image: str) -> None:
        """Have the GPUs' device files made, since Docker needs them before it runs the hook that would make them."""
        gpus = _gpu_ids(self._settings)
        if not (files := gpu_devices.files_of(gpus, self._docker.env)):
            return
        if not all(map(os.path.exists, files)):
            self._docker.try_call("run", "--rm", "--network=none", _gpus_option(gpus), "--entrypoint=true", "--", image)
        gpu_devices.link_by_number(files, may_sudo=self._directory.read_wrapper_config().get("may_sudo", False))

    def _entry_arguments(self, variables: Mapping[str, str]) -> tuple[list[str], list[str]]:
        """Docker's arguments up to a job's command, and the GPUs that the job gets there."""
        node_gpus = _gpu_ids(self._settings)
        own = [name for name in node_gpus if name in variables.get("CUDA_VISIBLE_DEVICES", "").split(",")]
        image = own != node_gpus and self._docker.call("inspect", f"--format={_IMAGE_IF_JOINABLE}", self._name)
        if not image:
            return ["exec", "--interactive", self._name], node_gpus
        joined = [f"--pid=container:{self._name}", f"--label={_NODE_LABEL}={self._name}", "--log-driver=none"]
        overriding = ["--cap-add=SYS_CHROOT", "--restart=no", "--cidfile=", "--entrypoint=bash"]
        command = [*overriding, image, "-c", _JOIN, "skyiac"]
        return ["run", "--rm", "--interactive", *joined, *self._options(own), *command], own

    def _options(self, gpus: Sequence[str]) -> list[str]:
        devices = gpu_devices.docker_options(gpu_devices.files_of(gpus, self._docker.env))
        return [*machine_options(self._settings, gpus), *devices, *self._spec["options"]]


def stop(agent_dir: str, env: Mapping[str, str]) -> None:
    """Stop the node's container, which also ends the containers of its jobs."""
    Docker(env).try_call("stop", programs.name_for_path(agent_dir))


def remove(agent_dir: str, env: Mapping[str, str]) -> None:
    docker, name = Docker(env), programs.name_for_path(agent_dir)
    job_containers = docker.try_call("ps", "--all", "--quiet", f"--filter=label={_NODE_LABEL}={name}") or ""
    docker.try_call("rm", "--force", "--volumes", *job_containers.split(), name)


def machine_options(settings: Settings, gpus: Sequence[str], infiniband: str = _INFINIBAND) -> list[str]:
    """The `docker run` options that give a container the machine's network, memory and devices."""
    memory_mib = int(settings.members[settings.rank].memory_gib * 1024)
    options = ["--network=host", "--user=0:0", f"--shm-size={memory_mib}m", "--no-healthcheck"]
    options += [f"--env=HOME={settings.home}", f"--workdir={settings.home}/sky_workdir"]
    # CUDA images ask for every GPU, and get them where NVIDIA's runtime is the default.
    options.append(_gpus_option(gpus) if gpus else "--env=NVIDIA_VISIBLE_DEVICES=void")
    if os.path.isdir(infiniband):
        options += [f"--device={infiniband}", "--cap-add=IPC_LOCK", "--ulimit=memlock=-1"]
    return options


def _gpus_option(gpus: Sequence[str]) -> str:
    return f'--gpus="device={",".join(gpus)}"'


def _mount_options(spec: Mapping[str, Any], settings: Settings) -> Iterator[str]:
    for source, target, read_only in _mounts(spec, settings):
        fields = ["type=bind", f"source={source}", f"target={target}", *["readonly"] * read_only]
        if spec["buckets"] and target == settings.home:
            fields.append("bind-propagation=rslave")  # A bucket that is remounted shows inside as well.
        row = io.StringIO()
        csv.writer(row).writerow(fields)
        yield f"--mount={row.getvalue().rstrip()}"


def _mounts(spec: Mapping[str, Any], settings: Settings) -> Iterator[tuple[str, str, bool]]:
    """Yield each mount's source and target, and whether it is read-only."""
    yield settings.home, settings.home, False
    for target, bind in settings.binds.items():
        yield bind["source"], target, bind["read_only"]
    for path in spec["paths"]:
        if path.startswith("~/"):  # If it is a link, what it points to must be there too.
            location = f"{settings.home}{path[1:]}"
            if os.path.islink(location):
                yield (
                    os.path.realpath(location),
                    os.path.normpath(os.path.join(location, "..", os.readlink(location))),
                    False,
                )
        elif not any(f"{path}/".startswith(f"{target}/") for target in settings.binds):
            yield os.path.realpath(path), path, False


def _gpu_ids(settings: Settings) -> list[str]:
    return sorted((name for _, name in settings.members[settings.rank].devices), key=lambda name: (len(name), name))


def _renumbered(variables: Mapping[str, str], gpus: Sequence[str]) -> dict[str, str]:
    """`CUDA_VISIBLE_DEVICES` inside a container, where CUDA numbers the accessible GPUs from 0."""
    given = [name for name in variables.get("CUDA_VISIBLE_DEVICES", "").split(",") if name in gpus]
    inside = [str(gpus.index(name)) if name.isdigit() else name for name in given]
    return {"CUDA_VISIBLE_DEVICES": ",".join(inside)} if inside else {}
