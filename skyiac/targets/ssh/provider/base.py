"""What nodes and directories share: they stay on their machine, while the way to it may change."""

from collections.abc import Mapping, Set
from typing import Any

from skyiac.provider.resource import InputsT, OutputsT, Resource
from skyiac.remote.openssh import SshAddress
from skyiac.remote.transport import UnreachableError
from skyiac.targets.ssh.compile.layout import Address


class OnHost(Address):
    machine: str | None = None
    """Tells the host from others, under whatever address."""

    @property
    def address(self) -> SshAddress:
        return SshAddress.from_json(self.to_json())


class HostResource(Resource[InputsT, OutputsT]):
    def also_replace_on(self, old: Mapping[str, Any], new: Mapping[str, Any]) -> Set[str]:
        return frozenset() if old.get("machine") and old["machine"] == new.get("machine") else {"host", "port"}

    def with_unreachable_fault(self, outputs: OutputsT, error: UnreachableError) -> OutputsT:
        """`read` knows only the old route. To fail there would keep `up` from ever storing one that works."""
        return outputs.model_copy(update={"fault": error.message})
