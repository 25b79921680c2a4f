"""The SSH key of a cluster. It lies in the state, so that whoever has the state can reach the nodes."""

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat
from pydantic import BaseModel, Field

from skyiac.provider.resource import Outputs, Resource


class KeyInputs(BaseModel):
    pass


class KeyOutputs(Outputs):
    public_key: str
    private_key: str
    earlier_keys: list[str] = Field(default_factory=list)
    """The private keys that rotations have replaced. A node that was off or out of reach still takes one of them."""


def new_key() -> KeyOutputs:
    key = Ed25519PrivateKey.generate()
    return KeyOutputs(
        public_key=key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode(),
        private_key=key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption()).decode(),
    )


class Key(Resource[KeyInputs, KeyOutputs]):
    inputs = KeyInputs
    outputs = KeyOutputs
    secret_outputs = frozenset({"private_key", "earlier_keys"})

    def create(self, inputs: KeyInputs) -> KeyOutputs:
        return new_key()

    def read(self, inputs: KeyInputs, outputs: KeyOutputs) -> KeyOutputs:
        return outputs

    def update(self, old: KeyInputs, outputs: KeyOutputs, new: KeyInputs) -> KeyOutputs:
        return outputs

    def after_rotation(self, inputs: KeyInputs, outputs: KeyOutputs) -> KeyOutputs:
        return new_key().model_copy(update={"earlier_keys": [outputs.private_key, *outputs.earlier_keys]})

    def delete(self, inputs: KeyInputs, outputs: KeyOutputs | None) -> None:
        pass
