"""A pod. RunPod wipes its disk whenever its container starts again."""

import time
from collections.abc import Mapping, Set
from contextlib import suppress
from typing import Any

from skyiac.errors import SkyiacError
from skyiac.provider.resource import Outputs, Resource
from skyiac.remote.node import Node
from skyiac.remote.openssh import SshAddress
from skyiac.remote.ssh import SshTransport
from skyiac.remote.transport import UnreachableError
from skyiac.targets.common.api import backoff
from skyiac.targets.common.provider.key_change import end_other_logins
from skyiac.targets.runpod.api.client import Api, Json, connect
from skyiac.targets.runpod.provider.login import LOG_CHECK_INTERVAL, log_in, raise_if_failed
from skyiac.targets.runpod.provider.ordering import PodInputs, order_pod

_START_SECONDS = 1800  # An image of tens of gigabytes is pulled first.
_CLOCK_SLACK_SECONDS = 120
_ENDED = ("EXITED", "ERROR")
_KEYS = frozenset({"public_key", "private_key", "earlier_keys"})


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
    replace_on = frozenset(PodInputs.model_fields) - _KEYS  # A change in place would wipe the disk too.
    ignored = frozenset({"earlier_keys"})
    secret_outputs = frozenset({"node", "settings"})

    def outputs_changed_by(self, changed_inputs: Set[str]) -> Set[str]:
        return {"pod_id", "host", "endpoints", "node", "settings"}

    def preview_outputs(
        self, outputs: PodOutputs, old: Mapping[str, Any], new: Mapping[str, Any]
    ) -> Mapping[str, object]:
        """Tell that a pod which only gets another key stays as it is, and with it the queue."""
        if outputs.fault or any(old.get(name) != new.get(name) for name in new.keys() - _KEYS):
            return {}
        node = {**outputs.node, "address": {**outputs.node["address"], "private_key": new["private_key"]}}
        return outputs.model_dump(include=set(self.outputs_changed_by(_KEYS))) | {"node": node}

    def create(self, inputs: PodInputs) -> PodOutputs:
        with connect() as api:
            if inputs.volume_id and not api.volumes.get(inputs.volume_id):
                raise SkyiacError("volume-missing", f"there is no volume {inputs.volume_id}", "see `skyiac drift`")
            for leftover in api.pods.named(inputs.name):
                if leftover["status"] in _ENDED:  # It holds nothing, and could start only on a host that may be full.
                    api.pods.delete(leftover["id"])
            try:
                return self._finish_setup(api, order_pod(api, inputs), inputs)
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
            if (pod := _find(api, outputs)) and pod["status"] not in _ENDED:
                updated = self._finish_setup(api, pod, new)
                if new.earlier_keys:  # A pod that has restarted took its first key again.
                    end_other_logins(Node.from_json(updated.node), ())
                return updated
        self.delete(old, outputs)
        return self.create(new)

    def delete(self, inputs: PodInputs, outputs: PodOutputs | None) -> None:
        with connect() as api:
            known = [outputs.pod_id] if outputs and _find(api, outputs) else []
            for pod_id in dict.fromkeys([*known, *(pod["id"] for pod in api.pods.named(inputs.name))]):
                api.pods.delete(pod_id)
        if outputs and outputs.node:
            SshTransport(SshAddress.from_json(outputs.node["address"])).disconnect()

    def _clean_up_after(self, error: SkyiacError, inputs: PodInputs) -> None:
        try:
            self.delete(inputs, None)
        except SkyiacError as second:
            message = f"{error.message}; the pod {inputs.name} may be left, and bill: {second.message}"
            hint = "run the same command again to take it up, or delete it in RunPod's console"
            raise SkyiacError("cleanup-failed", message, hint) from None

    def _finish_setup(self, api: Api, pod: Json, inputs: PodInputs) -> PodOutputs:
        if _is_edited(pod, inputs):
            api.pods.update(pod["id"], inputs.editable)
        self.context.report("waiting for the pod")
        pod = _await_running(api, pod["id"], inputs)
        self.context.report("waiting for SSH")
        node, env = log_in(api, pod, inputs, self.context.notify)
        # A container sees the CPUs and memory of its whole host.
        hardware, gpus = pod.get("gpu") or pod.get("cpu") or {}, inputs.gpus
        devices = [{"name": gpus.name, "id": str(index)} for index in range(gpus.count)] if gpus else []
        return PodOutputs(
            pod_id=pod["id"],
            key_digest=api.key_digest,
            state=pod["status"],
            started_at=pod.get("startedAt"),
            reached_at=time.time(),
            host=pod["ssh"]["direct"]["host"],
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


def _await_running(api: Api, pod_id: str, inputs: PodInputs) -> Json:
    hint = f"check that the image {inputs.image} exists and runs as root; RunPod's console has the pod's log"
    checked_at = time.monotonic()
    for _ in backoff.tries(_START_SECONDS):
        pod = api.pods.get(pod_id)
        if pod is None or pod["status"] in _ENDED:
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
        # A container that keeps ending may never get its ports.
        if pod["status"] == "RUNNING" and time.monotonic() - checked_at > LOG_CHECK_INTERVAL:
            raise_if_failed(api, pod_id, inputs)
            checked_at = time.monotonic()
    raise SkyiacError("timed-out", f"the pod {inputs.name} did not start within {_START_SECONDS // 60} minutes", hint)


def _endpoints(pod: Json) -> dict[str, str]:
    mapped = (pod.get("runtime") or {}).get("ports") or ()
    return {
        str(port["private"]): f"{port['ip']}:{port['public']}"
        for port in mapped
        if port.get("type") == "tcp" and port.get("ip") and port.get("public")
    }


def _is_edited(pod: Json, inputs: PodInputs) -> bool:
    asked = inputs.editable
    return (pod["image"], set(pod["ports"]), pod["disk"]) != (asked["image"], set(asked["ports"]), asked["disk"])


def _has_restarted(pod: Json, known: PodOutputs) -> bool:
    """Return whether RunPod reports a restart. Only then is a new host key trusted."""
    uptime = (pod.get("runtime") or {}).get("uptime")
    is_younger = uptime is not None and uptime + _CLOCK_SLACK_SECONDS < time.time() - known.reached_at
    return is_younger or pod.get("startedAt") != known.started_at
