"""Turns a cloud's VMs into nodes, in the same way on every cloud."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pulumi

from skyiac.compiler.plan import Plan
from skyiac.components.resources import PluginResource
from skyiac.components.targets import Machines, ResourceOwner
from skyiac.targets.common.compile.vm.guest import Guest

KEY = "skyiac:vm:Key"
LOGIN = "skyiac:vm:Login"


@dataclass(frozen=True)
class Vm:
    """A VM's inputs to its login. The fields are those of `LoginInputs`."""

    instance: pulumi.Output[str]
    host: pulumi.Output[str]
    ip: pulumi.Output[str]
    host_keys: pulumi.Input[Sequence[str]] = ()


def role_of(rank: int) -> str:
    return f"worker-{rank}" if rank else "head"


def ssh_key(owner: ResourceOwner) -> PluginResource:
    """Declare the cluster's SSH key. Give the VMs its `public_key`: the private one reaches them only over SSH."""
    outputs = ("public_key", "private_key", "earlier_keys")
    return PluginResource(KEY, f"{owner.name}-ssh-key", {}, outputs, pulumi.ResourceOptions(parent=owner.parent))


def unknown_in_preview(address: str | None) -> Any:
    """Return an address, or in a preview an unknown in place of a missing one.

    A VM that is about to start has none yet.
    """
    return pulumi.output.UNKNOWN if not address and pulumi.runtime.is_dry_run() else address or ""


def log_in(
    plan: Plan,
    owner: ResourceOwner,
    guest: Guest,
    key: PluginResource,
    vms: Sequence[Vm],
    disk_sizes: Mapping[str, Any],
    *,
    serves_inside: bool = False,
    boot_script: pulumi.Input[str] | None = None,
) -> Machines:
    """Declare the logins.

    With `serves_inside` the endpoints have the head's internal address. `boot_script` replaces the guest's own.
    """
    served_at = vms[0].ip if serves_inside else vms[0].host
    shared = {
        "user": guest.user,
        "private_key": key.output("private_key"),
        "earlier_keys": key.output("earlier_keys"),
        "proxy_command": guest.proxy_command,
        "boot_script": guest.boot_script if boot_script is None else boot_script,
        "disks": disk_sizes,
        "peers": [vm.ip for vm in vms] if len(vms) > 1 else [],
    }
    logins = [
        PluginResource(
            LOGIN,
            f"{owner.name}-{role_of(rank)}-login",
            {**shared, **vars(vm)},
            outputs=("node",),
            opts=pulumi.ResourceOptions(parent=owner.parent),
        )
        for rank, vm in zip(plan.node_numbers, vms, strict=True)
    ]
    return Machines(
        nodes=[login.output("node") for login in logins],
        settings=[guest.setup] * len(vms),
        head_ip=vms[0].host,
        endpoints=served_at.apply(lambda host: {str(port): f"{host}:{port}" for port in plan.ports}),
    )
