"""`ssh_node_pools.yaml`: the machines that a lab already has."""

from skyiac.compiler.model.base import REQUIRED, Model, key


class Login(Model):
    user: str | None = key("The account on the host.")
    identity_file: str | None = key("A private key. By default those of your SSH config and agent.")
    port: int | None = key("The SSH port.", ge=1, le=65535)
    password: str | int | float | None = key("SkyPilot's password for sudo, which skyiac does not need.", repr=False)


class HostEntry(Login):
    ip: str = key("An address, a name, or an alias of your SSH config.", REQUIRED, min_length=1)


class Pool(Login):
    hosts: tuple[HostEntry, ...] = key("The machines.", REQUIRED, min_length=1)
