"""The SSH login to a VM that another resource created.

It waits for the boot, pins the host key, and outputs the `Node`.
"""

from collections.abc import Mapping, Set
from dataclasses import replace
from typing import Any

from pydantic import BaseModel, Field

from skyiac.client.paths import path_on_node
from skyiac.errors import SkyiacError
from skyiac.provider.resource import Outputs, Resource
from skyiac.remote.node import Node
from skyiac.remote.openssh import SshAddress, forget_host, trusted_keys
from skyiac.remote.ssh import SshTransport
from skyiac.remote.transport import UnreachableError
from skyiac.targets.common.compile.boot.script import BOOT_CHECK
from skyiac.targets.common.provider.key_change import await_key, end_other_logins

_BOOT_SECONDS = 900  # A machine with eight GPUs takes minutes to reach its sshd.
_SCRIPT_SECONDS = 1800
_AUTHORIZED_KEYS = ".ssh/authorized_keys"

# For `mpirun`. The nodes' host keys are not checked, which is why this holds only for their internal addresses.
_REACH_PEERS = """
umask 077 && mkdir -p ~/.ssh && cd ~/.ssh && cat >skyiac_cluster || exit
printf '%s\\n' "Host $*" 'IdentityFile ~/.ssh/skyiac_cluster' 'StrictHostKeyChecking no' \\
  'UserKnownHostsFile /dev/null' 'LogLevel ERROR' >skyiac_config
grep -qsx 'Include skyiac_config' config || { echo 'Include skyiac_config' | cat - config >new 2>&-; mv new config; }
"""


class LoginInputs(BaseModel):
    instance: str
    """An id that changes when the VM gets another boot disk."""
    host: str
    """The address by which skyiac reaches it now."""
    ip: str
    user: str
    private_key: str
    earlier_keys: list[str] | None = None
    host_keys: list[str] = Field(default_factory=list)
    """The host keys that the cloud's API reports. With none, the key of the first connection is pinned."""
    proxy_command: str | None = None
    boot_script: str
    disks: dict[str, int | None] = Field(default_factory=dict)
    """The size of each disk by its path, so that the script runs again when one has grown."""
    peers: list[str] = Field(default_factory=list)
    """The internal addresses of the cluster's nodes, if it has several."""


class LoginOutputs(Outputs):
    node: dict[str, Any]


class Login(Resource[LoginInputs, LoginOutputs]):
    inputs = LoginInputs
    outputs = LoginOutputs
    ignored = frozenset({"host_keys", "earlier_keys"})
    secret_outputs = frozenset({"node"})

    def create(self, inputs: LoginInputs) -> LoginOutputs:
        return self._finish_setup(inputs, self._reach(inputs, tuple(f"* {key}" for key in sorted(inputs.host_keys))))

    def read(self, inputs: LoginInputs, outputs: LoginOutputs) -> LoginOutputs:
        try:
            checked = Node.from_json(outputs.node).connect().run(["timeout", "5", *BOOT_CHECK])
        except UnreachableError as error:
            return outputs.model_copy(update={"fault": error.message})
        fault = checked.stderr.partition("\n")[0] or "its boot script has not finished"
        return outputs.model_copy(update={"fault": fault if checked.code else None})

    def update(self, old: LoginInputs, outputs: LoginOutputs, new: LoginInputs) -> LoginOutputs:
        if new.instance != old.instance:
            return self.create(new)
        node = self._reach(new, tuple(outputs.node["address"]["host_keys"]))
        if new.private_key != old.private_key:
            end_other_logins(node, new.peers)
        if dropped := [path_on_node(node, path, {}) for path in old.disks if path not in new.disks]:
            node.connect().run(["sudo", "umount", "--lazy", "--", *dropped])
        return self._finish_setup(new, node)

    def delete(self, inputs: LoginInputs, outputs: LoginOutputs | None) -> None:
        if outputs:
            SshTransport(SshAddress.from_json(outputs.node["address"])).disconnect()

    def outputs_changed_by(self, changed_inputs: Set[str]) -> Set[str]:
        return {"node"} if changed_inputs - {"boot_script", "disks", "peers"} else frozenset()

    def preview_outputs(
        self, outputs: LoginOutputs, old: Mapping[str, Any], new: Mapping[str, Any]
    ) -> Mapping[str, object]:
        if any(old[name] != new[name] for name in ("instance", "host", "ip", "user")):
            return {}
        address = {**outputs.node["address"], "proxy_command": new.get("proxy_command")}
        address["private_key"] = new["private_key"]
        return {"node": {**outputs.node, "address": address}}

    def _reach(self, inputs: LoginInputs, host_keys: tuple[str, ...]) -> Node:
        self.context.report("waiting for SSH")
        address = SshAddress(
            inputs.host,
            inputs.user,
            22,
            private_key=inputs.private_key,
            host_keys=host_keys,
            proxy_command=inputs.proxy_command,
        )
        if not host_keys:
            self.context.notify("the cloud did not report the host key, so the one that is met first is trusted")
            forget_host(inputs.host)  # Clouds hand an address on to the next machine.
        try:
            await_key(address, inputs.earlier_keys or (), _AUTHORIZED_KEYS, _BOOT_SECONDS)
        except UnreachableError as error:
            hint = (
                "the VM bills meanwhile: check that its firewall admits this machine and run `up` again, or `down` it"
            )
            raise SkyiacError(error.code, error.message, hint) from None
        pinned = replace(address, host_keys=host_keys or trusted_keys(address))
        home = f"/home/{inputs.user}"
        return Node("ssh", pinned.to_json(), inputs.ip, "/usr/bin/python3", home, f"{home}/.skyiac-agent")

    def _finish_setup(self, inputs: LoginInputs, node: Node) -> LoginOutputs:
        """Run the boot script, and set up SSH between the nodes.

        A cloud runs the script only at boot, and does not report its end.
        """
        transport = node.connect()
        if inputs.peers:  # First, since after a rotation they take only the new key.
            shared = transport.run(["sh", "-c", _REACH_PEERS, "sh", *inputs.peers], inputs.private_key.encode())
            if shared.code:
                raise SkyiacError("node-failed", f"cannot write ~/.ssh on {inputs.host}: {shared.stderr.strip()}")
        self.context.report("running the boot script")
        ran = transport.run(["sudo", "-n", "bash", "-s"], inputs.boot_script.encode(), timeout=_SCRIPT_SECONDS)
        SshTransport(SshAddress.from_json(node.address)).disconnect()  # The next login has the groups that it gave.
        if ran.code:
            last_line = ran.stderr.strip().rpartition("\n")[2]
            self.context.notify(f"the boot script failed, and so will jobs: {last_line}")
        return LoginOutputs(node=node.to_json() | {"incarnation": inputs.instance})
