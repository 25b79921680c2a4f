"""A pod, and the way into it. RunPod wipes its disk whenever its container starts again."""

import time
from collections.abc import Set
from contextlib import suppress
from dataclasses import replace
from typing import Any

from skyiac.compiler.targets.runpod.layout import HOME, PodLayout
from skyiac.errors import SkyiacError
from skyiac.provider.resource import Outputs, Resource
from skyiac.provider.runpod import entry
from skyiac.remote import backoff
from skyiac.remote.node import Node
from skyiac.remote.openssh import SshAddress, forget_host, trusted_keys
from skyiac.remote.runpod.api import Api, Json, RunpodError, connect
from skyiac.remote.ssh import SshTransport
from skyiac.remote.transport import UnreachableError

_START_SECONDS = 1800  # An image of tens of gigabytes is pulled first.
_SSH_SECONDS = 600
_CLOCK_SLACK_SECONDS = 120
# The first is the pod's own key to RunPod's API, and must not reach the state.
_NOT_FOR_JOBS = (
    "RUNPOD_API_KEY",
    "PUBLIC_KEY",
    "SKYIAC_LINK",
    "SKYIAC_SUB_PATH",
    "HOME",
    "PWD",
    "OLDPWD",
    "SHLVL",
    "_",
)


class PodInputs(PodLayout):
    label: str
    data_centre: str
    ports: tuple[int, ...] = ()
    volume_id: str | None = None
    public_key: str
    private_key: str

    @property
    def name(self) -> str:
        return f"{self.stem}-{self.label}"

    @property
    def exposed(self) -> list[str]:
        return [f"{port}/tcp" for port in sorted({22, *self.ports})]


class PodOutputs(Outputs):
    pod_id: str
    key_digest: str
    state: str
    started_at: str | None = None
    reached_at: float
    host: str
    endpoints: dict[str, str]
    node: dict[str, Any]
    settings: dict[str, Any]


class Pod(Resource[PodInputs, PodOutputs]):
    inputs = PodInputs
    outputs = PodOutputs
    replace_on = frozenset(PodInputs.model_fields)  # A change in place would wipe the disk too.
    secret_outputs = frozenset({"node", "settings"})

    def outputs_changed_by(self, changed_inputs: Set[str]) -> Set[str]:
        return {"host", "endpoints", "node", "settings"}

    def create(self, inputs: PodInputs) -> PodOutputs:
        with connect() as api:
            if leftovers := api.pods.named(inputs.name):
                return self._ready(api, leftovers[0], inputs)
            if inputs.volume_id and not api.volumes.get(inputs.volume_id):
                raise SkyiacError("volume-missing", f"there is no volume {inputs.volume_id}", "see `skyiac drift`")
            try:
                return self._ready(api, _request_pod(api, inputs), inputs)
            except SkyiacError as error:
                self._clean_up_after(error, inputs)  # A failed creation is not recorded, and the pod would bill on.
                raise

    def read(self, inputs: PodInputs, outputs: PodOutputs) -> PodOutputs | None:
        with connect() as api:
            pod = _find(api, outputs)
        if pod is None:
            return None
        fault = None
        if _is_edited(pod, inputs):
            fault = "its image, ports or disk were changed"
        elif pod["status"] != "RUNNING":
            fault = f"it is {pod['status']}, so its disk is wiped"
        elif _has_restarted(pod, outputs):
            fault = "it has restarted, so its disk is wiped"
        return outputs.model_copy(update={"fault": fault, "state": pod["status"]})

    def update(self, old: PodInputs, outputs: PodOutputs, new: PodInputs) -> PodOutputs:
        with connect() as api:
            if pod := _find(api, outputs):
                return self._ready(api, pod, new)
        return self.create(new)

    def delete(self, inputs: PodInputs, outputs: PodOutputs | None) -> None:
        with connect() as api:
            known = [outputs.pod_id] if outputs and _find(api, outputs) else []
            for pod_id in dict.fromkeys([*known, *(pod["id"] for pod in api.pods.named(inputs.name))]):
                api.pods.delete(pod_id)
        if outputs:
            SshTransport(SshAddress.from_json(outputs.node["address"])).disconnect()

    def _clean_up_after(self, error: SkyiacError, inputs: PodInputs) -> None:
        try:
            self.delete(inputs, None)
        except SkyiacError as second:
            message = f"{error.message}; the pod {inputs.name} may be left, and bill: {second.message}"
            hint = "run the same command again to take it up, or delete it in RunPod's console"
            raise SkyiacError("cleanup-failed", message, hint) from None

    def _ready(self, api: Api, pod: Json, inputs: PodInputs) -> PodOutputs:
        if _is_edited(pod, inputs):
            pod = api.pods.update(pod["id"], {"image": inputs.image, "ports": inputs.exposed, "disk": inputs.disk_gb})
        if pod["status"] in ("EXITED", "ERROR"):
            api.pods.act(pod["id"], "start" if pod["status"] == "EXITED" else "restart")
        self.context.report("waiting for the pod")
        pod = _await_running(api, pod["id"], inputs)
        self.context.report("waiting for SSH")
        address = _first_contact(pod["ssh"]["direct"], inputs)
        env, python = _look_inside(address, inputs.image)
        node = Node("ssh", address.to_json(), "127.0.0.1", python, HOME, f"{HOME}/.skyiac-agent")
        # A container sees the CPUs and memory of its whole host.
        hardware, gpus = pod.get("gpu") or pod.get("cpu") or {}, inputs.gpus
        devices = [{"name": gpus.name, "id": str(index)} for index in range(gpus.count)] if gpus else []
        return PodOutputs(
            pod_id=pod["id"],
            key_digest=api.key_digest,
            state=pod["status"],
            started_at=pod.get("startedAt"),
            reached_at=time.time(),
            host=address.host,
            endpoints={port: at for port, at in _endpoints(pod).items() if int(port) in inputs.ports},
            node=node.to_json() | {"incarnation": pod["id"]},
            settings={
                "cpus": hardware.get("vcpuCount"),
                "memory_gib": hardware.get("memory"),
                "devices": devices,
                "env": env,
            },
        )


def _find(api: Api, known: PodOutputs) -> Json | None:
    pod = api.pods.get(known.pod_id)
    if pod is None and api.key_digest != known.key_digest:
        with suppress(UnreachableError):
            Node.from_json(known.node).connect().run(["true"])
            message = f"the pod {known.pod_id} still runs, and this API key does not reach it"
            raise SkyiacError("wrong-account", message, "use a key of the account that made it")
    return pod


def _request_pod(api: Api, inputs: PodInputs) -> Json:
    body: Json = {
        "name": inputs.name,
        "cloud": "SECURE",
        "dataCenterIds": [inputs.data_centre],
        "image": inputs.image,
        "registry": inputs.registry_id,
        "disk": inputs.disk_gb,
        "ports": inputs.exposed,
        "entrypoint": ["/bin/sh", "-c"],
        "cmd": [entry.SCRIPT],
        "env": {"PUBLIC_KEY": inputs.public_key},
    }
    if gpus := inputs.gpus:
        floors = {"minVcpuCountPerGpu": gpus.min_cpus_each, "minRamPerGpu": gpus.min_memory_gib_each}
        wanted = {"id": inputs.kind, "count": gpus.count, "minCudaVersion": gpus.min_cuda, **floors}
        body["gpu"] = {name: value for name, value in wanted.items() if value}
    else:
        body["cpu"] = {"id": inputs.kind, "vcpuCount": inputs.cpus}
    if mount := inputs.mount:
        path = entry.WHOLE_VOLUME if mount.sub_path else mount.path
        body["mounts"] = {"network": [{"volumeId": inputs.volume_id, "path": path}]}
        body["env"] |= {"SKYIAC_LINK": mount.path, "SKYIAC_SUB_PATH": mount.sub_path} if mount.sub_path else {}
    try:
        return api.pods.create_once(body)
    except RunpodError as error:
        if error.status != 400:
            raise
        # RunPod answers a broken rule alike. The compiler has checked the rules, and RunPod's words are passed on.
        raise SkyiacError("no-capacity", error.message, "try another data centre, or pass `--retry-until-up`") from None


def _await_running(api: Api, pod_id: str, inputs: PodInputs) -> Json:
    hint = f"check that the image {inputs.image} exists and runs as root; RunPod's console has the pod's log"
    for _ in backoff.tries(_START_SECONDS):
        pod = api.pods.get(pod_id)
        if pod is None or pod["status"] == "ERROR":
            raise SkyiacError(
                "node-failed", f"the pod {inputs.name} {'failed' if pod else 'was deleted'} as it started", hint
            )
        if pod.get("dataCenterId") not in (None, inputs.data_centre):  # To RunPod the request names only a preference.
            raise SkyiacError(
                "no-capacity", f"RunPod had no such pod in {inputs.data_centre}, only in {pod['dataCenterId']}"
            )
        is_mapped = all(str(port) in _endpoints(pod) for port in inputs.ports)
        if pod["status"] == "RUNNING" and (pod.get("ssh") or {}).get("direct") and is_mapped:
            return pod
    raise SkyiacError("timed-out", f"the pod {inputs.name} did not start within {_START_SECONDS // 60} minutes", hint)


def _first_contact(direct: Json, inputs: PodInputs) -> SshAddress:
    """RunPod does not report a host key, so the one that is met first is pinned."""
    address = SshAddress(direct["host"], "root", direct["port"], private_key=inputs.private_key)
    forget_host(address.host if address.port == 22 else f"[{address.host}]:{address.port}")
    transport = SshTransport(address)
    try:
        transport.await_boot(_SSH_SECONDS)
    except UnreachableError as error:
        hint = f"the image {inputs.image} must run as root, and have sshd and Python 3 or else apt-get"
        raise SkyiacError("node-failed", error.message, hint) from None
    transport.disconnect()
    return replace(address, host_keys=trusted_keys(address))


def _look_inside(address: SshAddress, image: str) -> tuple[dict[str, str], str]:
    """The image's variables, and its Python."""
    transport = SshTransport(address)
    variables = transport.run(["cat", entry.ENVIRONMENT]).stdout.decode(errors="replace").split("\0")
    pairs = (variable.partition("=") for variable in variables if variable)
    env = {name: value for name, _, value in pairs if name not in _NOT_FOR_JOBS}
    search = f"PATH=/usr/bin:{env.get('PATH', '')}"  # The system's own first: `setup` may replace any other.
    found = transport.run(["env", search, "sh", "-c", "command -v python3"])
    if found.code:
        raise SkyiacError("node-failed", f"the image {image} has no Python 3", "install it there, or use another image")
    return env, found.stdout.decode().strip()


def _endpoints(pod: Json) -> dict[str, str]:
    mapped = (pod.get("runtime") or {}).get("ports") or ()
    return {
        str(port["private"]): f"{port['ip']}:{port['public']}"
        for port in mapped
        if port.get("type") == "tcp" and port.get("ip") and port.get("public")
    }


def _is_edited(pod: Json, inputs: PodInputs) -> bool:
    return (pod["image"], set(pod["ports"]), pod["disk"]) != (inputs.image, set(inputs.exposed), inputs.disk_gb)


def _has_restarted(pod: Json, known: PodOutputs) -> bool:
    """Only RunPod's own word for it lets a new host key be trusted."""
    uptime = (pod.get("runtime") or {}).get("uptime")
    is_younger = uptime is not None and uptime + _CLOCK_SLACK_SECONDS < time.time() - known.reached_at
    return is_younger or pod.get("startedAt") != known.started_at
