from skyiac.compiler.model.base import Model, key
from skyiac.compiler.model.scopes import project_key, task_key
from skyiac.compiler.model.target_config import CloudConfig


class LambdaConfig(CloudConfig):
    """Lambda."""

    image: str = task_key("The image.", "plain")
    team: str | None = project_key("The team that pays.")
    login_command: str | None = key("A command that prints a token.")


class FilesystemConfig(Model):
    tier: str | None = key("How fast a `lambda-filesystem` is.")
