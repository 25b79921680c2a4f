"""The keys under a volume's `config` that several targets read."""

from typing import Annotated, Literal

from skyiac.compiler.model.base import Model, key
from skyiac.compiler.model.values import choice

AccessMode = Literal["ReadWriteOnce", "ReadWriteOncePod", "ReadWriteMany", "ReadOnlyMany"]


class SharingConfig(Model):
    access_mode: Annotated[AccessMode, choice(AccessMode)] = key("Who may mount it at once.", "ReadWriteOnce")


class HostPathConfig(Model):
    host_path: str | None = key("The directory of a `k8s-hostpath`, or one that exists for a `local-dir` to borrow.")
