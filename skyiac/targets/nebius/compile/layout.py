"""A plan's section for Nebius. Plans are stored: a field may be added, with a default, but never removed."""

from dataclasses import dataclass
from datetime import date

from pydantic import Field

from skyiac.compiler.plan import Frozen
from skyiac.compiler.targets import ClusterRequest
from skyiac.targets.common.compile.vm.guest import Guest
from skyiac.targets.nebius.config import NebiusConfig, NebiusRegion

OWNER_LABEL = "skyiac-owner"
MAX_RULES = 60
"""The most rules in a security group."""
PER_RULE = 8
"""The most ports in a rule, and the most ranges of addresses."""


@dataclass(frozen=True)
class NebiusFacts:
    today: date


Request = ClusterRequest[NebiusFacts]


class AccountLayout(Frozen):
    """The account that a plan uses, as in `api.credentials.Account`."""

    tenant_id: str | None = None
    domain: str | None = None
    credentials_file: str | None = None


class NodeLayout(Frozen):
    platform: str
    preset: str
    image: str
    """An image's id, or a family."""
    disk_type: str
    disk_size_gib: int
    disk_encrypted: bool = False
    preemptible: bool = False
    has_public_ip: bool = True
    has_static_ip: bool = False
    service_account: str | None = None
    """Its id or name."""
    labels: dict[str, str] = Field(default_factory=dict)


class Firewall(Frozen):
    """What may reach the nodes from outside. They can always reach each other and the outside."""

    ports: tuple[int, ...] = ()
    sources: tuple[str, ...] = ()
    borrowed: str | None = None
    """The name of a security group that exists, and is used as it is."""
    inner_port: int | None = Field(None, exclude_if=lambda port: port is None)
    """The port of a replica's gateway, if its front is in the same network. It is open to private addresses."""


class FilesystemLayout(Frozen):
    account: AccountLayout
    project: str | None = None
    name: str
    size_gib: int | None = None
    labels: dict[str, str] = Field(default_factory=dict)


class Share(Frozen):
    """A filesystem that is attached to every node. One of the last three fields says which."""

    tag: str
    filesystem_id: str | None = None
    volume: str | None = None
    """A named volume's physical name."""
    own: FilesystemLayout | None = None
    """A filesystem that ends with the cluster."""


class ClusterLayout(Frozen):
    account: AccountLayout
    project: str | None = None
    """The project. If it is None it is looked up when the cluster is created, as is the subnet."""
    subnet: str | None = None
    stem: str
    fabric: str | None = None
    node: NodeLayout
    firewall: Firewall
    shares: tuple[Share, ...] = ()
    guest: Guest


def account_of(settings: NebiusConfig) -> AccountLayout:
    return AccountLayout(
        tenant_id=settings.tenant_id, domain=settings.domain, credentials_file=settings.credentials_file_path
    )


def settings_in(settings: NebiusConfig, region: str) -> NebiusRegion:
    return settings.region_configs.get(region) or NebiusRegion.model_construct()


def by_region(setting: str | dict[str, str | None] | None, region: str) -> str | None:
    return setting.get(region) if isinstance(setting, dict) else setting
