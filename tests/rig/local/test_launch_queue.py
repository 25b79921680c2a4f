"""The launch queue with no command running: the controller starts by itself."""

import pytest

from tests.support.agents import Gate
from tests.support.controller import await_idle_exit, with_controller
from tests.support.lifetime import lines_of


@pytest.mark.full
def test_four_queued_launches_under_a_limit_of_one_start_in_priority_order(skyiac, tmp_path):
    skyiac, gate, trace = with_controller(skyiac), Gate(tmp_path / "gate"), tmp_path / "trace"
    skyiac.write(".skyiac.yaml", {"policy": {"total": {"clusters": 1}}})
    resources = {"infra": "local", "autostop": {"idle_minutes": 0, "down": True}}
    priorities = {"first": 500, "last": 900, "older": 300, "urgent": 100, "newer": 300}
    for name, priority in priorities.items():
        task = {"resources": resources, "job": {"priority": priority}, "run": f"{gate.wait}; echo {name} >>{trace}"}
        skyiac("up", skyiac.write(f"{name}.yaml", task), "-y", "-d", "--queue")
    assert sorted(each["status"] for each in skyiac.clusters().values()) == ["PENDING"] * 4 + ["UP"]

    gate.open()
    await_idle_exit(skyiac)

    assert lines_of(trace) == ["first", "urgent", "older", "newer", "last"]
    assert {each["status"] for each in skyiac.clusters().values()} == {"GONE"}
    assert [(each["command"], each["result"]) for each in skyiac.json("history", "urgent")] == [
        ("up", "queued"),
        ("launch", "succeeded"),
        ("remove", "succeeded"),
    ]
