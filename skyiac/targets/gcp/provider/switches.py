"""Stops a VM that has local SSDs, and stops and starts a TPU VM. Google's provider can do neither."""

from collections.abc import Set

from pydantic import BaseModel, Field

from skyiac.errors import SkyiacError
from skyiac.provider.resource import Outputs, Resource
from skyiac.targets.common.api import backoff
from skyiac.targets.gcp.api.client import Api, Json, connect

_TRANSITION_TIMEOUT_S = 20 * 60
_RUNS = "it runs, and is meant to be stopped"


class SwitchInputs(BaseModel):
    node: str
    """The node's path in Google's API."""
    stopped: bool
    instance_disks: list[str] = Field(default_factory=list)
    """The paths that a stop leaves blank, for the guard."""


class Switch(Resource[SwitchInputs, Outputs]):
    """Stops a VM. Google's provider starts it again, so this makes no request while the VM is meant to run."""

    inputs = SwitchInputs
    outputs = Outputs

    def create(self, inputs: SwitchInputs) -> Outputs:
        if inputs.stopped:
            with connect() as api:
                api.act("compute", f"{inputs.node}/stop", discardLocalSsd="true")
        return Outputs()

    def read(self, inputs: SwitchInputs, outputs: Outputs) -> Outputs:
        if not inputs.stopped:
            return outputs
        with connect() as api:
            found = api.find("compute", inputs.node)
        return Outputs(fault=_RUNS if found and found["status"] == "RUNNING" else None)

    def delete(self, inputs: SwitchInputs, outputs: Outputs | None) -> None:
        """Do nothing: the VM is deleted next."""


class TpuOutputs(Outputs):
    """A TPU's addresses. They change when it starts, which its own resource would show only after a refresh."""

    incarnation: str
    ip: str = ""
    public_ip: str = ""


class TpuSwitch(Resource[SwitchInputs, TpuOutputs]):
    inputs = SwitchInputs
    outputs = TpuOutputs
    replace_on = frozenset({"node"})

    def create(self, inputs: SwitchInputs) -> TpuOutputs:
        with connect() as api:
            if (self._await_stable_state(api, inputs.node)["state"] == "STOPPED") != inputs.stopped:
                api.act("tpu_v2", f"{inputs.node}:{'stop' if inputs.stopped else 'start'}", {})
            return _describe(self._await_stable_state(api, inputs.node))

    def read(self, inputs: SwitchInputs, outputs: TpuOutputs) -> TpuOutputs | None:
        with connect() as api:
            found = api.find("tpu_v2", inputs.node)
        if found is None:
            return None
        is_off = found["state"] in ("STOPPING", "STOPPED")
        fault = None if is_off == inputs.stopped else "it is stopped" if is_off else _RUNS
        return (_describe(found) if found["state"] == "READY" else outputs).model_copy(update={"fault": fault})

    def delete(self, inputs: SwitchInputs, outputs: TpuOutputs | None) -> None:
        """Do nothing: the TPU is deleted next."""

    def outputs_changed_by(self, changed_inputs: Set[str]) -> Set[str]:
        return {"ip", "public_ip"}

    def _await_stable_state(self, api: Api, path: str) -> Json:
        for _ in backoff.tries(_TRANSITION_TIMEOUT_S):
            node = api.request("GET", "tpu_v2", path)
            if node["state"] not in ("CREATING", "STARTING", "STOPPING", "RESTARTING"):
                return node
            self.context.report(f"waiting while it is {node['state'].lower()}")
        raise SkyiacError("service-unavailable", f"{path} is still {node['state']}", "run the same command again")


def _describe(node: Json) -> TpuOutputs:
    endpoint: Json = next(iter(node.get("networkEndpoints") or ()), {})
    public_ip = endpoint.get("accessConfig", {}).get("externalIp", "")
    return TpuOutputs(incarnation=node["id"], ip=endpoint.get("ipAddress", ""), public_ip=public_ip)
