from skyiac.targets.kubernetes.compile.inventory import ClusterNode


def node(labels=None, count=0, resource="nvidia.com/gpu", name="n1", cpus=64):
    allocatable = {"cpu": str(cpus), "memory": "512Gi", resource: str(count)}
    metadata = {"name": name, "labels": labels or {}}
    return ClusterNode.from_api({"metadata": metadata, "status": {"allocatable": allocatable}}, set(labels or ()))
