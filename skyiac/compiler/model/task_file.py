"""A task file as people write it, with every shorthand and older spelling."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

from skyiac.compiler.model.accelerators import NAMES, Accelerator, parse_accelerator
from skyiac.compiler.model.base import BadValueError, Model, Parsed, Value, key, only_skypilot
from skyiac.compiler.model.group import Delays
from skyiac.compiler.model.infra import INFRA_FORMS, Cloud, InfraText
from skyiac.compiler.model.mounts import BucketMode, CacheOptions, CachePreset, GitWorkdir, HostMode, MountOptions
from skyiac.compiler.model.resources import DiskSettings, DiskSpec, NodeNeeds, RecoveryOrStrategy
from skyiac.compiler.model.task import TaskBasics
from skyiac.compiler.model.values import (
    FreeMap,
    Name,
    Texts,
    VolumeGib,
    WholeGib,
    choice,
    free_form,
    text_means,
)
from skyiac.compiler.model.volume import VolumeConfig, VolumeType
from skyiac.compiler.stores import STORE_NAMES

Execution = Literal["serial", "parallel"]
MAX_CANDIDATES = 1000

_OLDER: dict[str, Any] = {"json_schema_extra": {"deprecated": True}}
_TEXT = {"type": "string"}


@dataclass(frozen=True)
class AcceleratorChoices(Value):
    """A parsed `accelerators`. `spellings` has each option's key or index in the file, if it has one."""

    options: tuple[Accelerator, ...]
    spellings: tuple[str | int | None, ...]
    ordered: bool


def _parse_accelerators(value: object) -> AcceleratorChoices:
    written: dict[Any, object] = {None: value}
    if isinstance(value, dict):  # `{H100:8}`, without a space, is a key that has no value.
        written = {name: name if count is None else f"{name}:{count}" for name, count in value.items()}
    elif isinstance(value, tuple):
        written = dict(enumerate(value))
    if len(written) > MAX_CANDIDATES:
        raise BadValueError(f"must have at most {MAX_CANDIDATES} alternatives", "keep the likely ones")
    options: dict[Accelerator, str | int | None] = {}
    for place, text in written.items():
        if not isinstance(text, str):
            raise BadValueError("must name an accelerator", "write `H100:8`, or `[H100:8, A100:8]` for alternatives")
        for option in parse_accelerator(text):
            options.setdefault(option, place)
    return AcceleratorChoices(tuple(options), tuple(options.values()), ordered=isinstance(value, tuple))


Accelerators = Annotated[
    AcceleratorChoices,
    Parsed(
        _parse_accelerators,
        {
            "type": ["string", "array", "object"],
            "items": _TEXT,
            "additionalProperties": {"type": ["number", "string", "null"]},
            "examples": [f"{name}:1" for name in NAMES],
        },
    ),
]


class Alternative(NodeNeeds):
    """One kind of node that would do. Its keys go over those around it."""

    unused: ClassVar = {
        **only_skypilot("_docker_login_config", "_is_image_managed", "_requires_fuse", "_no_missing_accel_warnings"),
        **only_skypilot("_cluster_config_overrides"),
        "ephemeral_storage": "`disk_size` sets the size of the node's disk",
    }
    misplaced: ClassVar = {
        **dict.fromkeys(("num_nodes", "envs", "workdir", "file_mounts", "setup", "run"), "at the top level"),
        **dict.fromkeys(("any_of", "ordered"), "directly under `resources`: alternatives do not nest"),
        "hooks": "under the top-level `config`",
    }

    infra: InfraText | None = key(f"Where to run: {INFRA_FORMS}; `*` is any.")
    accelerators: Accelerators | None = key(
        "`H100:8`; `[H100:8, A100:8]` in order of preference; `{H100:8, A100:8}` for the cheapest; `80GB+:8` by memory."
    )
    volumes: tuple[DiskSpec, ...] = key("Disks to attach.", ())
    priority: int | None = key("SkyPilot's: -1000 to 1000, higher first. Prefer `job.priority`.", ge=-1000, le=1000)
    ephemeral_storage: WholeGib | None = key("SkyPilot discards it too.")
    gpus: Accelerators | None = key("Another name for `accelerators`.")
    cloud: Cloud | None = key("The older spelling of the first part of `infra`.", **_OLDER)
    region: str | None = key("The older spelling of the second part of `infra`.", **_OLDER)
    zone: str | None = key("The older spelling of the third part of `infra`.", **_OLDER)
    spot_recovery: RecoveryOrStrategy | None = key("The older name of `job_recovery`.", **_OLDER)


class ResourcesSpec(Alternative):
    """What each node must offer."""

    any_of: tuple[Alternative, ...] = key("Alternatives, of which the cheapest is taken.", ())
    ordered: tuple[Alternative, ...] = key("Alternatives, in order of preference.", ())


class StorageConfig(DiskSettings):
    """Tuning for a bucket, or with `store: volume` the kind of disk."""

    mount: MountOptions | None = key("Tuning for `mode: MOUNT`.")
    mount_cached: CacheOptions | None = key("Tuning for `mode: MOUNT_CACHED`.")


class StorageSpec(Model):
    """A bucket, or with `store: volume` a disk."""

    unused = only_skypilot("_is_sky_managed", "_bucket_sub_path", "_force_delete")

    source: Texts = key("The URL of a bucket that exists, or local paths to upload.", ())
    name: str | None = key("The bucket or disk to make or reuse. A URL in `source` has its own.")
    store: Annotated[str, choice((*STORE_NAMES, "volume"), any_case=True)] | None = key(
        "The service. By default that of the URL, or the target's own."
    )
    mode: Annotated[BucketMode, choice(BucketMode, any_case=True)] = key(
        "Mount it, copy it once, or mount it with a local write cache.", "MOUNT"
    )
    persistent: bool | None = key("Keep it after the cluster. By default a bucket is kept, and a disk is not.")
    type: Annotated[CachePreset, choice(CachePreset, any_case=True)] | None = key("A preset for `MOUNT_CACHED`.")
    config: StorageConfig = key("Tuning for a bucket, or the kind of disk.", StorageConfig.model_construct())


class VolumeMountSpec(Model):
    """A named volume, or with `size` one that ends with the cluster."""

    name: str | None = key("A volume that `skyiac volumes apply` made.", min_length=1)
    sub_path: str | None = key("Mount only this directory of the named volume.")
    size: VolumeGib | None = key("The size of a volume that ends with the cluster: at least `1Gi`.")
    type: VolumeType | None = key("Its type. By default the target's own kind.")
    labels: dict[str, str] = key("Its labels.", {})
    config: VolumeConfig = key("Settings of its type.", VolumeConfig.model_construct())
    host_path: str | None = key("A path of the nodes' shared filesystem to mount instead of a volume.")
    mode: Annotated[HostMode, choice(HostMode)] = key("Whether jobs may write to the `host_path`.", "ro")


class Experimental(Model):
    """Older spellings."""

    config_overrides: FreeMap = key("The older spelling of `config`.", {})


def _any_value(schema: dict[str, Any]) -> Parsed:
    """Accept any value, for a key whose own reader never quotes a value in a message."""
    return Parsed(free_form, schema)


_VARIABLES = {"type": "object", "propertyNames": {"pattern": "^[a-zA-Z_][a-zA-Z0-9_]*$"}}
_UNDER_RESOURCES = ("accelerators", "gpus", "cpus", "memory", "infra", "cloud", "use_spot", "disk_size", "image_id")


class TaskFile(TaskBasics):
    """A task: what to run, and on what."""

    unused: ClassVar = {
        **only_skypilot("_metadata", "_user_specified_yaml", "file_mounts_mapping"),
        **dict.fromkeys(("inputs", "outputs"), "placement does not price data transfer"),
        "volume_mounts": "write the mounts under `volumes`",
        "api_server_access": "skyiac has no API server",
    }
    misplaced: ClassVar = {
        **dict.fromkeys((*_UNDER_RESOURCES, "ports", "labels", "autostop", "any_of", "ordered"), "under `resources`"),
        **dict.fromkeys(("priority", "preemptible", "max_runtime", "notify"), "under `job`"),
        "storage_mounts": "under `file_mounts`",
    }

    extends: Texts = key("Files whose keys go under this one's, from its folder. A later one goes over an earlier.", ())
    resources: ResourcesSpec = key("What each node must offer.", ResourcesSpec.model_construct())
    workdir: Annotated[GitWorkdir, text_means("url")] | None = key(
        "A local directory, or a git repository, that becomes `~/sky_workdir`."
    )
    envs: Annotated[Any, _any_value(_VARIABLES)] = key(
        "Variables for `setup` and `run`. One without a value must come from `--env`."
    )
    secrets: Annotated[Any, _any_value({"type": ["object", "array"]})] = key(
        "Variables whose values are never shown or stored in clear. One without a value comes from `--secret`."
    )
    file_mounts: dict[str, Annotated[StorageSpec, text_means("source")]] = key(
        "For each path on the nodes: a local path or a URL to copy, or a bucket.", {}
    )
    volumes: dict[str, Annotated[VolumeMountSpec, text_means("name")]] = key(
        "For each path on the nodes: a volume's name, or a map.", {}
    )
    config: FreeMap = key("Config for this task alone.", {})
    managed_secrets: Annotated[Any, _any_value({"type": "array"})] = key("Names of secrets, as under `secrets`.")
    api_server_access: bool | None = key("Whether a managed job may call SkyPilot's API server.")
    inputs: dict[str, float] | None = key("A URL and its size in GB, for SkyPilot's optimiser.")
    outputs: dict[str, float] | None = key("A URL and its size in GB, for SkyPilot's optimiser.")
    experimental: Experimental | None = key("Older spellings.", **_OLDER)


class Header(Model):
    """The first document of a file with several tasks."""

    tolerant = True

    name: Name | None = key("The pipeline's or job group's name, and by default the cluster's.")
    execution: Annotated[Execution, choice(Execution)] = key(
        "`serial` is a pipeline. `parallel` is a job group, whose tasks run at once on a cluster each.", "serial"
    )
    primary_tasks: tuple[str, ...] = key("The tasks of a job group whose end ends the others. By default all.", ())
    termination_delay: Delays | None = key(
        "How long the other tasks then go on, or a map of that by task, with `default`. Skipped if a primary failed."
    )
    inter_connection: bool | None = key(
        "Whether the tasks of a job group must reach each other by name. `false` lets each be placed on its own."
    )
