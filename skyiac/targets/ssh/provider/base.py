"""The base of a pool's nodes and directories, which stay on their machine while its address may change."""

from collections.abc import Mapping, Set
from typing import Any

from skyiac.provider.resource import InputsT, OutputsT, Resource
from skyiac.remote.openssh import SshAddress
from skyiac.remote.transport import UnreachableError
from skyiac.targets.ssh.compile.layout import Address


class OnHost(Address):
    machine: str | None = None
    """An id that tells the host from others, under any address."""

    @property
    def address(self) -> SshAddress:
        return SshAddress.from_json(self.to_json())


class HostResource(Resource[InputsT, OutputsT]):
    def also_replace_on(self, old: Mapping[str, Any], new: Mapping[str, Any]) -> Set[str]:
        return frozenset() if old.get("machine") and old["machine"] == new.get("machine") else {"host", "port"}

    def with_unreachable_fault(self, outputs: OutputsT, error: UnreachableError) -> OutputsT:
        """Report an unreachable host as a fault.

        `read` knows only the old route, and an error there would keep `up` from storing one that works.
        """
        return outputs.model_copy(update={"fault": error.message})
