"""The names and types that the engine gives to resources."""

ROOT = "pulumi:pulumi:Stack"
"""The type of the resource that holds a stack's outputs."""


def name_of(urn: str) -> str:
    return urn.split("::", 3)[3]


def type_of(urn: str) -> str:
    return urn.split("::", 3)[2].rpartition("$")[2]  # It follows the types of its parents.


def root_urn(project: str, stack: str) -> str:
    return f"urn:pulumi:{stack}::{project}::{ROOT}::{project}-{stack}"


def is_builtin(type_token: str) -> bool:
    """Whether the engine adds resources of this type by itself."""
    return type_token == ROOT or type_token.startswith("pulumi:providers:")
