"""The keys of one cluster, made once and kept in the state."""

import secrets

from pydantic import BaseModel, Field

from skyiac.client import authority
from skyiac.provider.resource import Outputs, Resource


class KeysOutputs(Outputs):
    peers: str = Field(repr=False)
    """The key and certificate with which its pods authenticate each other's `ssh`."""
    vault: str = Field(repr=False)
    """Encrypts the secrets of queued jobs, so that the head's disk alone does not give them away."""


class KeysInputs(BaseModel):
    pass


class Keys(Resource[KeysInputs, KeysOutputs]):
    inputs = KeysInputs
    outputs = KeysOutputs
    secret_outputs = frozenset({"peers", "vault"})

    def create(self, inputs: KeysInputs) -> KeysOutputs:
        made = authority.create()
        return KeysOutputs(peers=made["key"] + made["certificate"], vault=secrets.token_urlsafe(48))

    def read(self, inputs: KeysInputs, outputs: KeysOutputs) -> KeysOutputs:
        return outputs

    def update(self, old: KeysInputs, outputs: KeysOutputs, new: KeysInputs) -> KeysOutputs:
        return outputs

    def delete(self, inputs: KeysInputs, outputs: KeysOutputs | None) -> None:
        pass
