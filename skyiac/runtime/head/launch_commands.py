"""Builds the command that launches a task, with SkyPilot's environment variables."""

from __future__ import annotations

import json
import time
from functools import lru_cache
from typing import Sequence

from skyiac.runtime.directory import Settings
from skyiac.runtime.head.attempt import Attempt
from skyiac.runtime.head.cipher import SecretsCipher
from skyiac.runtime.head.members import Member
from skyiac.runtime.head.spec import Spec
from skyiac.runtime.head.store import Store
from skyiac.runtime.scheduler.resources import WHOLE
from skyiac.runtime.status import NOTIFY_URL
from skyiac.runtime.wire import Message


def task_id(cluster: str, job_id: int, submitted_at: float) -> str:
    return f"sky-{_second(int(submitted_at))}-{int(submitted_at % 1 * 1e6):06}_{cluster}_{job_id}"


class LaunchCommands:
    def __init__(self, settings: Settings, members: Sequence[Member], store: Store, cipher: SecretsCipher) -> None:
        self._cluster = settings.cluster_info["cluster_name"]
        self._cluster_info = json.dumps(settings.cluster_info)
        self._members = members
        self._store = store
        self._cipher = cipher

    def launch(self, attempt: Attempt, key: str) -> Message:
        job, member, setup = attempt.job, attempt.tasks[key], attempt.setup
        command: Message = {
            "op": "launch",
            "task": key,
            "incarnation": member.incarnation,
            "setup": setup and setup.digest,
        }
        if member in attempt.directories:
            command["cwd"] = attempt.directories[member]
        stored = self._store.stored(job.spec_id)
        spec = self._store.stored(setup.spec_id).spec if setup else stored.spec
        try:
            secrets = {**self._secrets(job.id), **(self._secrets(setup.job_id) if setup else {})}
        except (OSError, ValueError) as error:
            return {**command, "problem": f"its secrets cannot be read: {error}"}
        command["run"] = spec.setup if setup else spec.run
        command["env"] = {
            "SKYPILOT_TASK_ID": task_id(self._cluster, job.id, stored.submitted_at),
            "CUDA_VISIBLE_DEVICES": "",
            **spec.envs,
            **({} if setup else self._params(job.id, spec)),
            **secrets,
            "SKYPILOT_CLUSTER_INFO": self._cluster_info,
            "SKYPILOT_USER": stored.user,
            "SKYPILOT_INTERNAL_JOB_ID": str(job.id),
            "SKYPILOT_JOB_RANK": str(job.rank),
            "SKYPILOT_NUM_JOBS": str(stored.num_jobs),
            "SKYIAC_ATTEMPT": str(job.attempts),
            **(self._setup_variables(member) if setup else _run_variables(attempt, int(key.rpartition(".")[2]))),
        }
        command["env"].pop(NOTIFY_URL, None)
        if spec.terminal and not setup:
            command["env"]["SKYIAC_TERMINAL"] = "1"
        if spec.builtin:
            command["builtin"] = True
        if job.demand.memory or job.demand.devices:
            command["limits"] = _limits(attempt, key)
        if stored.spec.min_gpu_utilization and not job.demand.devices and key.endswith(".run.0"):
            command["notes"] = ["min_gpu_utilization has no effect, since the job has no GPU"]
        return command

    def _params(self, job_id: int, spec: Spec) -> dict[str, str]:
        return dict(zip(spec.grid, self._store.read(job_id, "params")["params"])) if spec.grid else {}

    def _secrets(self, job_id: int) -> dict[str, str]:
        encrypted = self._store.encrypted_secrets(job_id)
        if encrypted == b"":
            raise ValueError("they were lost when the head's database was damaged; submit the job again")
        return {} if encrypted is None else self._cipher.decrypt(encrypted)

    def _setup_variables(self, member: Member) -> dict[str, str]:
        return {
            "SKYPILOT_SETUP_NODE_RANK": str(member.rank),
            "SKYPILOT_SETUP_NODE_IPS": "\n".join(member.address for member in self._members),
            "SKYPILOT_SETUP_NUM_GPUS_PER_NODE": str(len(member.device_ids)),
            "SKYPILOT_NUM_NODES": str(len(self._members)),
            **_device_variables(member.device_ids),
        }


@lru_cache(maxsize=1)
def _second(since_epoch: int) -> str:
    return time.strftime("%Y-%m-%d-%H-%M-%S", time.gmtime(since_epoch))


def _limits(attempt: Attempt, key: str) -> Message:
    """What the node measures a task against."""
    demand = attempt.job.demand
    limits: Message = {"memory": demand.memory << 20}
    if demand.devices and not attempt.setup:
        limits["gpus"] = {
            "devices": attempt.ranks[int(key.rpartition(".")[2])].device_ids,
            "shares_device": demand.share < WHOLE,
            "idle_below": (attempt.spec.min_gpu_utilization or {}).get("percent", 0),
        }
    return limits


def _run_variables(attempt: Attempt, rank: int) -> dict[str, str]:
    device_ids = attempt.ranks[rank].device_ids
    return {
        "SKYPILOT_NODE_RANK": str(rank),
        "SKYPILOT_NODE_IPS": "\n".join([member.address for member, _ in attempt.ranks]),
        "SKYPILOT_NUM_GPUS_PER_NODE": str(len(device_ids)),
        "SKYPILOT_NUM_NODES": str(len(attempt.ranks)),
        **_device_variables(device_ids),
    }


def _device_variables(device_ids: Sequence[str]) -> dict[str, str]:
    """The variables that select devices. The indices are nvidia-smi's, and CUDA's default order differs."""
    return {"CUDA_VISIBLE_DEVICES": ",".join(device_ids), "CUDA_DEVICE_ORDER": "PCI_BUS_ID"} if device_ids else {}
