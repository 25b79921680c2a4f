"""Merges the `pod_config` of two config layers. Quick commands load this, so it imports no models."""

from skyiac.compiler.tree import Node

# The field that identifies an item in each list of a Pod that Kubernetes merges item by item.
POD_MERGE_KEYS = {
    "containers": "name", "initContainers": "name", "ephemeralContainers": "name", "env": "name", "volumes": "name",
    "imagePullSecrets": "name", "resourceClaims": "name", "schedulingGates": "name", "volumeMounts": "mountPath",
    "volumeDevices": "devicePath", "ports": "containerPort", "hostAliases": "ip",
    "topologySpreadConstraints": "topologyKey",
}  # fmt: skip
POD_REPLACED_LISTS = ("args", "command")


def merge_pod_configs(weaker: Node, stronger: Node, key: str = "") -> Node:
    """Merge as for any config value, except that lists merge item by item. `key` is the field that holds the two."""
    if stronger.value is None:
        return weaker
    if isinstance(weaker.value, dict) and isinstance(stronger.value, dict):
        entries = dict(weaker.value)
        for name, node in stronger.value.items():
            entries[name] = merge_pod_configs(entries[name], node, name) if name in entries else node
        return stronger._replace(value=entries)
    if weaker.items and isinstance(stronger.value, tuple) and key not in POD_REPLACED_LISTS:
        return stronger._replace(value=_merge_pod_lists(weaker.items, stronger.value, key))
    return stronger


def _merge_pod_lists(weaker: tuple[Node, ...], stronger: tuple[Node, ...], key: str) -> tuple[Node, ...]:
    def identity(index: int, item: Node) -> str:
        if name := item.get(POD_MERGE_KEYS.get(key, "")):
            return str(name.text)
        # People leave out the name of the node's own container.
        return "ray-node" if key == "containers" and index == 0 else repr(item.data())

    merged = list(weaker)
    positions = {identity(index, item): index for index, item in enumerate(weaker)}
    for index, item in enumerate(stronger):
        if (position := positions.get(identity(index, item))) is None:
            merged.append(item)
        else:
            merged[position] = merge_pod_configs(merged[position], item)
    return tuple(merged)
