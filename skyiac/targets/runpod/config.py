"""The `runpod` section of the config."""

from skyiac.compiler.model.scopes import project_key
from skyiac.compiler.model.target_config import CloudConfig


class RunpodConfig(CloudConfig):
    """RunPod."""

    registry_id: str | None = project_key(
        "The id of a registry's credentials that are saved in RunPod, for a private image."
    )
