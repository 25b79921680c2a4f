"""What a job cost: its share of its nodes' price, for as long as its attempts held them."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from skyiac.client.agent import Hardware
from skyiac.state.record import Record

_AMOUNT = re.compile(r"([\d.e+-]+) (.+)")


class Prices:
    def __init__(self, record: Record | None, nodes: Sequence[Hardware]) -> None:
        cost = record.plan["cost"] if record else {}
        whole = cost.get("while_running" if record and record.summary.stopped else "hourly")
        self._hourly: float | None = cost.get("of_nodes") if whole is None else whole
        self._nodes = nodes
        self._share = lru_cache(maxsize=256)(lambda resources: share_of_node(resources, nodes[0]))

    def cost_of(self, row: Mapping[str, Any], now: float) -> float | None:
        """Returns the cost in US dollars of a job in the agent's list, or None if its price or its time is unknown."""
        if not self._hourly:
            return self._hourly
        if (seconds := seconds_held(row, now)) is None:
            return None
        nodes: float = self._share(row["resources"]) * row["num_nodes"]
        return float(f"{self._hourly / len(self._nodes) * nodes * seconds / 3600:.6g}")


def seconds_held(row: Mapping[str, Any], now: float) -> float | None:
    """Returns None if the agent did not time every attempt."""
    counted, seconds = row.get("earlier") or (0, 0)
    if seconds is None or row["attempts"] > counted + 1:
        return None
    if row["attempts"] == counted:
        return float(seconds)
    if row["status"] == "PENDING":  # An agent of the first release says only when its attempt began.
        return None
    return float(seconds + max((row["ended_at"] or now) - row["started_at"], 0))


def share_of_node(resources: str, node: Hardware) -> float:
    """Returns the largest fraction that a job reserves of a node's accelerators, CPUs or memory.

    `resources` is as in `2 x (8 H100 + 4 CPUs)`, the only form in which the agents of all releases report it.
    """
    shares = [0.0]
    for part in re.sub(r"^\d+ x \((.*)\)$", r"\1", resources).split(" + "):
        if found := _AMOUNT.fullmatch(part):
            total = {"CPU": node.cpus, "CPUs": node.cpus, "GiB": node.memory_gib}.get(found[2], len(node.devices))
            shares.append(float(found[1]) / total if total else 1)
    return min(max(shares), 1)
