"""The `ssh` section of the config."""

from skyiac.compiler.model.base import only_skypilot
from skyiac.compiler.model.scopes import project_key
from skyiac.compiler.model.target_config import CloudConfig


class SshConfig(CloudConfig):
    """SSH node pools."""

    unused = only_skypilot("max_inline_command_length", "provision_timeout", "remote_identity") | dict.fromkeys(
        ("pod_config", "custom_metadata", "context_configs"), "skyiac installs no Kubernetes on a pool"
    )
    unused_in_task = ("pod_config", "custom_metadata", "provision_timeout")

    allowed_node_pools: tuple[str, ...] | None = project_key("The pools to use. By default all.")
