"""What Slurm has granted a node, as the agent's settings have it."""

from __future__ import annotations

import socket
from typing import Mapping, Sequence

from skyiac.runtime.wire import AgentError, Message

_FOR_JOBS = (
    "SLURM_CLUSTER_NAME", "SLURM_CONF", "SLURM_JOBID", "SLURM_JOB_ACCOUNT", "SLURM_JOB_ID", "SLURM_JOB_NODELIST",
    "SLURM_JOB_NUM_NODES", "SLURM_JOB_PARTITION", "SLURM_JOB_QOS", "SLURM_RESTART_COUNT", "SLURMD_NODENAME",
)  # fmt: skip
"""Enough for a job's own `srun`. With the variables of a task, frameworks would take each job for rank 0 of one."""
_GPU_VARIABLES = ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "SLURM_STEP_GPUS")


def of_node(env: Mapping[str, str], request: Message) -> Message:
    cpus = int(env["SLURM_CPUS_ON_NODE"])
    member: Message = {"ip": socket.gethostname(), "cpus": cpus, "devices": []}
    if megabytes := int(env.get("SLURM_MEM_PER_NODE", 0)) or int(env.get("SLURM_MEM_PER_CPU", 0)) * cpus:
        member["memory_gib"] = megabytes / 1024
    if accelerator := request["accelerator"]:
        visible = next(filter(None, map(env.get, _GPU_VARIABLES)), None)
        if visible is None:
            raise AgentError("no-gpus", "Slurm does not say which GPUs it has granted")
        member["devices"] = [[accelerator, device] for device in visible.split(",")]
    return {"host": member["ip"], "name": env["SLURMD_NODENAME"], "member": member}


def placement(nodes: Sequence[Message], env: Mapping[str, str], request: Message) -> Message:
    return {
        "members": [node["member"] for node in nodes],
        "env": {name: env[name] for name in _FOR_JOBS if name in env},
        "container": request["container"],
    }
