"""The `nebius` section of the config."""

from typing import Annotated, Literal

from skyiac.compiler.model.base import REQUIRED, Model, key
from skyiac.compiler.model.scopes import project_key
from skyiac.compiler.model.target_config import CloudConfig, TextByName
from skyiac.compiler.model.values import Texts, choice

FilesystemMode = Literal["READ_WRITE", "READ_ONLY"]


class Filesystem(Model):
    """A shared filesystem that exists already."""

    filesystem_id: str = project_key("Its id.", REQUIRED)
    attach_mode: Annotated[FilesystemMode, choice(FilesystemMode, any_case=True)] = project_key(
        "Whether nodes may write to it.", "READ_WRITE"
    )
    mount_path: str | None = project_key("By default `/mnt/filesystem-skypilot-N`.")


class NebiusRegion(Model):
    """Settings for one Nebius region."""

    project_id: str | None = project_key("The project.")
    subnet_id: str | None = project_key("The subnet.")
    fabric: str | None = project_key("The InfiniBand fabric.")
    disk_encrypted: bool | None = project_key("Encrypt the disks.")
    filesystems: tuple[Filesystem, ...] = project_key("Filesystems to mount on every node.", ())


class NebiusConfig(CloudConfig):
    """Nebius."""

    tenant_id: str | None = project_key("The tenant.")
    domain: str | None = key("The API's address.")
    credentials_file_path: str | None = key("A service account's credentials.")
    use_internal_ips: bool = project_key("Give nodes no public address.", False)
    use_static_ip_address: bool = project_key("Keep a node's address while it is stopped.", False)
    disk_encrypted: bool = project_key("Encrypt the disks.", False)
    use_personal_pricing: bool | None = project_key("Use the tenant's own prices.")
    ssh_proxy_command: TextByName | None = key("An SSH ProxyCommand, or a map of them by region.")
    security_group_name: TextByName | None = project_key("A security group that exists already.")
    source_ranges: Texts = project_key(
        "The IPv4 ranges that may reach SSH and `ports`. By default the whole internet.", ()
    )
    remote_identity: TextByName | None = project_key("The nodes' service account, by its name or id.")
    region_configs: dict[str, NebiusRegion] = project_key("Settings by region.", {})
