"""The names of an environment's stacks: `prod--train`. No file's `name` can hold the separator."""

DEFAULT = "default"
SEPARATOR = "--"
NAME = "[a-z][a-z0-9]{0,15}(?:-[a-z0-9]{1,15})?"


def qualify(name: str, environment: str | None) -> str:
    """Return the full name, or glob, that `name` means in an environment. A full name stays as it is."""
    prefix, separator, _ = name.partition(SEPARATOR)
    if separator and prefix == DEFAULT:
        return unqualify(name, DEFAULT)
    if environment in (None, DEFAULT) or (separator and prefix == environment):
        return name
    return f"{environment}{SEPARATOR}{name}"


def unqualify(name: str, environment: str | None) -> str:
    return name.removeprefix(f"{environment}{SEPARATOR}") if environment else name
