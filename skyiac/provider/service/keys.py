"""The resource for a service's token and certificates. They are made once, and live only in the stack's state."""

from secrets import token_urlsafe

from pydantic import BaseModel, Field

from skyiac.client.service import identities
from skyiac.provider.resource import Outputs, Resource


class KeysInputs(BaseModel):
    pass


class KeysOutputs(Outputs):
    token: str = Field(repr=False)
    front_identity: str = Field(repr=False)
    gateway_identity: str = Field(repr=False)


class ServiceKeys(Resource[KeysInputs, KeysOutputs]):
    inputs = KeysInputs
    outputs = KeysOutputs
    secret_outputs = frozenset({"token", "front_identity", "gateway_identity"})

    def create(self, inputs: KeysInputs) -> KeysOutputs:
        front, gateway = identities.make()
        return KeysOutputs(token=token_urlsafe(32), front_identity=front, gateway_identity=gateway)

    def read(self, inputs: KeysInputs, outputs: KeysOutputs) -> KeysOutputs:
        return outputs

    def delete(self, inputs: KeysInputs, outputs: KeysOutputs | None) -> None:
        pass
