"""The `slurm` section of the config."""

import re
from typing import Annotated

from skyiac.compiler.model.base import REQUIRED, BadValueError, Model, Parsed, Shorthand, only_skypilot
from skyiac.compiler.model.mounts import HostMode
from skyiac.compiler.model.scopes import project_key, task_key
from skyiac.compiler.model.target_config import CloudConfig
from skyiac.compiler.model.values import Texts, choice, text_means

_METRICS = only_skypilot("prometheus", "prometheus_url")


def _parse_option(value: object) -> object:
    if not (value is None or isinstance(value, str | int | float)):
        raise BadValueError("must be text, a number or a boolean", "write it as you would after `--name=`")
    if isinstance(value, str) and not value.isprintable():
        raise BadValueError("must not hold a line break or an invisible character", "write it on one line")
    return value


def _check_names(options: object) -> object:
    for name in options if isinstance(options, dict) else ():
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", name):
            raise BadValueError(
                f"must not have the key {name!r}", "write an option's name without dashes, as `account`"
            )
    return options


Option = Annotated[str | int | float | None, Parsed(_parse_option, {"type": ["string", "number", "boolean", "null"]})]
Options = Annotated[dict[str, Option], Shorthand(_check_names, {"type": "object"})]


class Pricing(Model):
    """What the site charges, in US dollars an hour. A node with GPUs costs only what they do."""

    cpu: float | None = project_key("For each CPU.", ge=0)
    memory: float | None = project_key("For each GB.", ge=0)
    accelerators: dict[str, float] = project_key("For each GPU, by its name.", {})


class Quota(Model):
    """What an allocation is charged to. It goes over `sbatch_options`."""

    tolerant = True

    queue: Option = task_key("The QOS.")
    account: Option = task_key("The account.")


class ContainerMount(Model):
    """A path of the shared filesystem."""

    host_path: str = project_key("The path on the nodes.", REQUIRED)
    mode: Annotated[HostMode, choice(HostMode)] = project_key("Whether jobs may write to it.", "ro")


class PartitionSettings(Model):
    """Settings for a partition."""

    sbatch_options: Options = task_key("More options for `sbatch`, by name. `true` is a flag without a value.", {})
    quota: Quota = task_key("The QOS and account.", Quota.model_construct())
    pricing: Pricing = project_key("Prices, for costs and limits. By default all is free.", Pricing.model_construct())


class SiteSettings(PartitionSettings):
    gpu_partition_map: dict[str, Texts] = project_key("The partitions for each GPU, where GRES has no types.", {})
    cpu_partition: str | None = task_key("The partition for a task with no GPU that names none.")
    container_mounts: dict[str, Annotated[ContainerMount, text_means("host_path")]] = project_key(
        "Paths that every container gets, by where it sees them.", {}
    )


class ClusterSettings(SiteSettings):
    """Settings for a Slurm cluster."""

    unused = _METRICS | only_skypilot("submit_as_user", "username_map")

    workdir: str | None = project_key(
        "A shared directory for skyiac's files. By default your home. It may hold `$USER`."
    )
    tmpdir: str = project_key("A directory on each node's own disk.", "/tmp")
    partition_configs: dict[str, PartitionSettings] = project_key("Settings by partition.", {})


class SlurmConfig(CloudConfig, SiteSettings):
    """Slurm clusters."""

    unused = (
        _METRICS
        | only_skypilot("max_inline_command_length")
        | dict.fromkeys(("submit_as_user", "username_map"), "skyiac submits as whoever logs in")
        | {"provision_timeout": "an allocation stays pending until it starts, or until `skyiac down`"}
    )

    allowed_clusters: Texts = project_key("The clusters to use, or `all`.", ("all",))
    max_renewals: int = task_key(
        "How often an allocation is queued again at its time limit while no job ends.", 10, ge=0
    )
    cluster_configs: dict[str, ClusterSettings] = project_key("Settings by cluster.", {})

    def allows(self, cluster: str) -> bool:
        return self.allowed_clusters == ("all",) or cluster in self.allowed_clusters

    def of_cluster(self, cluster: str) -> ClusterSettings:
        return self.cluster_configs.get(cluster) or ClusterSettings.model_construct()

    def levels(self, cluster: str, partition: str) -> list[PartitionSettings]:
        """Return the settings that hold for a partition, the most general first."""
        own = self.of_cluster(cluster)
        return [self, own, *filter(None, [own.partition_configs.get(partition)])]
