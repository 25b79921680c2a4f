"""The rules for volumes: a task's mounts of them, and the files that define them."""

from skyiac.compiler.diagnostics import Diagnostics, listed
from skyiac.compiler.front.decode import decode
from skyiac.compiler.front.rules import conflict, lacks
from skyiac.compiler.model.infra import Infra
from skyiac.compiler.model.mounts import HostPath, InlineVolume, NamedVolume
from skyiac.compiler.model.task_file import TaskFile, VolumeMountSpec
from skyiac.compiler.model.volume import CLOUDS_OF_TYPE, VolumeConfig, VolumeSpec
from skyiac.compiler.source import quoted
from skyiac.compiler.targets import target_named
from skyiac.compiler.tree import Node
from skyiac.targets import all_specs


def volume_mounts(task: TaskFile, diagnostics: Diagnostics) -> tuple[NamedVolume | InlineVolume, ...]:
    mounts = []
    for path, spec in task.volumes.items():
        node = task.node.entries["volumes"].entries[path]
        if not path.startswith(("/", "~", "$")):
            message = "a volume's path must start with `/` or `~`"
            diagnostics.error(node.name_span, "invalid-path", message, f"write {quoted('/' + path)}")
        if node.text is not None:
            node = Node({"name": node}, node.span, node.key_span)
        if mount := _volume_mount(path.rstrip("/") or path, spec.located(node), diagnostics):
            mounts.append(mount.located(node))
    return tuple(mounts)


def host_paths(task: TaskFile, diagnostics: Diagnostics) -> tuple[HostPath, ...]:
    mounts = []
    for path, spec in task.volumes.items():
        if (host_path := spec.node.get("host_path")) is None or spec.host_path is None:
            continue
        if not (spec.host_path.startswith("/") and spec.host_path.strip("/")):
            message, hint = "`host_path` must be an absolute path other than `/`", "write the directory's full path"
            diagnostics.error(host_path.span, "invalid-path", message, hint)
        for other in filter(None, map(spec.node.get, ("name", "size", "sub_path"))):
            conflict(host_path, other, "a `host_path` is no volume", "keep only `host_path` and `mode`", diagnostics)
        mount = HostPath.model_construct(path=path.rstrip("/") or path, host_path=spec.host_path, mode=spec.mode)
        mounts.append(mount.located(spec.node))
    return tuple(mounts)


def _volume_mount(path: str, spec: VolumeMountSpec, diagnostics: Diagnostics) -> NamedVolume | InlineVolume | None:
    node = spec.node
    if node.get("host_path"):
        return None
    if mode := node.get("mode"):
        diagnostics.error(mode.name_span, "missing-key", "`mode` needs `host_path`", "remove it: a volume is writable")
    if name := node.get("name"):
        for key in ("size", "type", "labels", "config"):
            if other := node.get(key):
                message = f"`{key}` is for a volume that ends with the cluster, and `name` for one that outlives it"
                conflict(name, other, message, f"move `{key}` to the volume's own file, or remove `name`", diagnostics)
        if spec.sub_path and (spec.sub_path.startswith("/") or ".." in spec.sub_path.split("/")):
            message = "`sub_path` must stay inside the volume"
            diagnostics.error(spec.span("sub_path"), "invalid-path", message, "write a relative path without `..`")
        return NamedVolume.model_construct(path=path, name=spec.name, sub_path=spec.sub_path) if spec.name else None
    if lacks(spec, "size") and lacks(spec, "name"):
        hint = "add `size: 1Gi` for a volume that ends with the cluster, or `name` for one that exists"
        diagnostics.error(node.name_span, "missing-key", f"the volume at {quoted(path)} needs `size` or `name`", hint)
    if sub_path := node.get("sub_path"):
        diagnostics.note(sub_path.name_span, "ignored-key", "`sub_path` has no effect: the volume is new and empty")
    if spec.size is None:
        return None
    return InlineVolume.model_construct(
        path=path, size=spec.size, type=spec.type, labels=spec.labels, config=spec.config
    )


def check_volume(node: Node, diagnostics: Diagnostics) -> VolumeSpec | None:
    volume = decode(VolumeSpec, node, diagnostics)
    if volume is None:
        return None
    clouds = CLOUDS_OF_TYPE[volume.type]
    if volume.infra.cloud is None:
        volume = volume.but(infra=Infra(clouds[0], volume.infra.region, volume.infra.zone))
    elif volume.infra.cloud not in clouds:
        message = f"a `{volume.type}` volume cannot live on `{volume.infra.cloud}`"
        conflict(node.entries["type"], node.entries["infra"], message, f"it needs {listed(clouds)}", diagnostics)
    for key in VolumeConfig.model_fields:
        if (setting := node.get("config", key)) and (types := _types_that_read(key)) and volume.type not in types:
            diagnostics.note(setting.name_span, "ignored-key", f"`config.{key}` has no effect on a `{volume.type}`")
    owner = volume.infra.cloud if volume.infra.cloud in clouds else clouds[0]
    target_named(owner).check_volume(volume, diagnostics)
    return volume


def _types_that_read(key: str) -> list[str]:
    """Return the volume types for which a key of `config` is meant, or none if it is not tied to any."""
    return list(dict.fromkeys(name for spec in all_specs() for name, keys in spec.volume_types.items() if key in keys))
