"""Files, buckets and volumes that a task sees on its nodes.

A `path` is as it was written: absolute, under `~`, or relative to `~/sky_workdir`. A URL may hold `${NAME}` for a
secret of the task, to be filled in only where the URL is fetched.
"""

from typing import Literal

from pydantic import Field

from skyiac.compiler.model.base import REQUIRED, Model, key
from skyiac.compiler.model.volume import VolumeConfig

BucketMode = Literal["MOUNT", "COPY", "MOUNT_CACHED"]
HostMode = Literal["ro", "rw"]
CachePreset = Literal["MODEL_CHECKPOINT_RO", "MODEL_CHECKPOINT_RW", "DATASET_RO", "DATASET_RW"]


class GitWorkdir(Model):
    """A repository to clone."""

    url: str = key("An https, ssh or scp-style address.", REQUIRED, min_length=1)
    ref: str | None = key("A branch, tag or commit. By default the default branch.")


class FileCopy(Model):
    """A local file or directory, copied to `path`."""

    path: str
    source: str


class Download(Model):
    """An http or https URL, fetched to `path`."""

    path: str
    url: str


class MountOptions(Model):
    """Tuning for `mode: MOUNT`."""

    read_only: bool = key("Refuse writes.", False)
    hf_mount_args: tuple[str, ...] = key("Arguments for a Hugging Face mount.", ())


class CacheOptions(Model):
    """Tuning for `mode: MOUNT_CACHED`. Each key is the rclone flag of that name."""

    read_only: bool = key("Refuse writes.", False)
    transfers: int | None = key("Files transferred at once.", ge=1)
    buffer_size: str | None = key("Memory for each open file, such as `64M`.")
    vfs_cache_max_size: str | None = key("The most that the cache holds, such as `20G`.")
    vfs_cache_max_age: str | None = key("How long a file stays cached, such as `1h`.")
    vfs_read_ahead: str | None = key("How far to read ahead, such as `128M`.")
    vfs_read_chunk_size: str | None = key("The size of each read, such as `32M`.")
    vfs_read_chunk_streams: int | None = key("Reads at once.", ge=0)
    vfs_write_back: str | None = key("The wait before a closed file is uploaded, such as `5s`.")


class Bucket(Model):
    """Object storage, mounted at or copied to `path`."""

    path: str
    name: str
    store: str | None = None
    """None leaves the choice to the target."""
    url: str | None = None
    """Set if the bucket was given by its URL. It then exists already, and is borrowed."""
    prefix: str = ""
    """The part of `url` after the bucket's name."""
    uploads: tuple[str, ...] = ()
    """Local paths to upload first. With `uploads_contents`, the one directory's contents go to the bucket's root."""
    uploads_contents: bool = False
    mode: BucketMode = "MOUNT"
    persistent: bool = True
    read_only: bool = False
    preset: CachePreset | None = None
    mount: MountOptions | None = None
    mount_cached: CacheOptions | None = None


class NamedVolume(Model):
    """A volume that `skyiac volumes apply` made."""

    path: str
    name: str
    sub_path: str | None = None


class HostPath(Model):
    """A path that the nodes have already."""

    path: str
    host_path: str
    mode: HostMode = "ro"


class InlineVolume(Model):
    """A volume that ends with the cluster. `size` is in GiB, and no `type` means the target's own kind."""

    path: str
    size: int
    type: str | None = None
    labels: dict[str, str] = Field(default_factory=dict)
    config: VolumeConfig = VolumeConfig.model_construct()
