"""How a stronger layer of config goes over a weaker one."""

from skyiac.compiler.tree import Node

# The field that identifies an item in each list of a Pod that Kubernetes merges item by item.
POD_MERGE_KEYS = {
    "containers": "name", "initContainers": "name", "ephemeralContainers": "name", "env": "name", "volumes": "name",
    "imagePullSecrets": "name", "resourceClaims": "name", "schedulingGates": "name", "volumeMounts": "mountPath",
    "volumeDevices": "devicePath", "ports": "containerPort", "hostAliases": "ip",
    "topologySpreadConstraints": "topologyKey",
}  # fmt: skip
POD_REPLACED_LISTS = ("args", "command")


def merge(weaker: Node, stronger: Node, key: str = "", *, in_pod: bool = False) -> Node:
    """Maps merge by key, and a null sets nothing. A list is replaced, except within `pod_config`."""
    if stronger.value is None:
        return weaker
    if isinstance(weaker.value, dict) and isinstance(stronger.value, dict):
        entries = dict(weaker.value)
        for name, node in stronger.value.items():
            inside = in_pod or name == "pod_config"
            entries[name] = merge(entries[name], node, name, in_pod=inside) if name in entries else node
        return stronger._replace(value=entries)
    if in_pod and weaker.items and isinstance(stronger.value, tuple) and key not in POD_REPLACED_LISTS:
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
            merged[position] = merge(merged[position], item, in_pod=True)
    return tuple(merged)
