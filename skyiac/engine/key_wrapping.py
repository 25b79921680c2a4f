"""Encrypts one value with a key service. Only the engine has clients for those, and it encrypts only stacks."""

from dataclasses import replace

from skyiac.engine.deployment import Deployment, Json
from skyiac.engine.secrets import marked_encrypted, marked_secret
from skyiac.engine.stack import Stack

_OUTPUT = "key"


def wrap(stack: Stack, value: str) -> Json:
    """Returns the state of a temporary stack that has `value` as a secret output."""
    with stack.scratch() as scratch:
        scratch.import_(_holding(scratch, marked_secret(value)))
        return (scratch.export() or Deployment()).to_json()


def unwrap(stack: Stack, wrapped: Json, provider: str) -> str:
    """Returns what the key service `provider` has wrapped. Raises `ValueError` if `wrapped` is nothing of the kind.

    Whoever wrote `wrapped` may have named a key of their own in it, or put a value there in clear.
    """
    try:
        stored = Deployment.from_json(wrapped, stack.name)
        encryption = {"secretsprovider": provider, "encryptedkey": str(stored.encryption["encryptedkey"])}
        value = marked_encrypted(str(stored.outputs[_OUTPUT]["ciphertext"]))
    except (LookupError, TypeError, AttributeError):
        raise ValueError("it is not a wrapped key") from None
    with replace(stack, encryption=encryption).scratch() as scratch:
        scratch.import_(_holding(scratch, value))
        return str((scratch.export(show_secrets=True) or Deployment()).outputs[_OUTPUT])


def _holding(stack: Stack, value: Json) -> Deployment:
    return Deployment.of_outputs(stack.workspace.project, stack.name, {_OUTPUT: value}).encrypted_with(stack.encryption)
