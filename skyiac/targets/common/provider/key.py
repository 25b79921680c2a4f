"""The SSH key of a cluster. It lies in the state, so that whoever has the state can reach the nodes."""

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat
from pydantic import BaseModel

from skyiac.provider.resource import Outputs, Resource


class KeyInputs(BaseModel):
    pass


class KeyOutputs(Outputs):
    public_key: str
    private_key: str


def new_key() -> KeyOutputs:
    key = Ed25519PrivateKey.generate()
    return KeyOutputs(
        public_key=key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode(),
        private_key=key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption()).decode(),
    )


class Key(Resource[KeyInputs, KeyOutputs]):
    inputs = KeyInputs
    outputs = KeyOutputs
    secret_outputs = frozenset({"private_key"})

    def create(self, inputs: KeyInputs) -> KeyOutputs:
        return new_key()

    def read(self, inputs: KeyInputs, outputs: KeyOutputs) -> KeyOutputs:
        return outputs

    def update(self, old: KeyInputs, outputs: KeyOutputs, new: KeyInputs) -> KeyOutputs:
        return outputs

    def delete(self, inputs: KeyInputs, outputs: KeyOutputs | None) -> None:
        pass
