_LABELS = {f"feature.node.kubernetes.io/cpu-cpuid.FLAG{number}": "true" for number in range(100)}
_IMAGES = [
    {"names": [f"registry.test/team/image-{number}@sha256:{'0' * 64}", f"registry.test/team/image-{number}:v1"]}
    for number in range(50)
]


def busy_gpu_node(number, model):
    """As large as one with GPU Feature Discovery's labels and a full image cache: 13 kB."""
    amounts = {"cpu": "96", "memory": "1000Gi", "nvidia.com/gpu": "8"}
    return {
        "metadata": {"name": f"node-{number}", "labels": _LABELS | {"nvidia.com/gpu.product": f"NVIDIA-{model}"}},
        "status": {"capacity": amounts, "allocatable": amounts, "images": _IMAGES},
    }
