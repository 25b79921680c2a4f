import pytest

from skyiac.client.agent import Device, Hardware
from skyiac.compiler.plan import Cost
from skyiac.deploy.job_records.cost import Prices, share_of_node
from skyiac.runtime.scheduler.reasons import describe
from skyiac.runtime.scheduler.resources import WHOLE, Demand
from tests.support.lifecycle import plan, record

NODE = Hardware(64, 512, tuple(Device("H100", str(index)) for index in range(8)))
ROW = {
    "resources": "2 x (4 H100 + 0.5 CPU)", "num_nodes": 2, "status": "SUCCEEDED", "attempts": 1,
    "started_at": 1000, "ended_at": 2800,
}  # fmt: skip


def cost(hourly=120, stopped=False, **row):
    priced = plan().model_copy(update={"cost": Cost(hourly=hourly, while_stopped=1)}).switched(stopped=stopped)
    return Prices(record(priced), [NODE] * 4).cost_of(ROW | row, now=4600)


@pytest.mark.parametrize(
    ("demand", "share"),
    [
        (Demand(WHOLE // 2, 0, devices=2, kind="H100"), 2 / 8),
        (Demand(0, 0, devices=1, share=WHOLE // 2), 0.5 / 8),
        (Demand(32 * WHOLE, 1024, devices=1), 0.5),
        (Demand(WHOLE, 384 * 1024), 0.75),
        (Demand(0, 0), 0),
    ],
)
def test_a_jobs_share_is_that_of_what_it_takes_most_of(demand, share):
    assert share_of_node(describe(demand), NODE) == share


def test_a_job_pays_for_its_share_of_its_nodes_over_its_attempts():
    assert cost() == cost(stopped=True) == 15
    assert cost(status="RUNNING", ended_at=None) == 30
    assert cost(attempts=3, earlier=[2, 3600]) == 45
    assert cost(attempts=2, earlier=[2, 3600], status="CANCELLED") == 30
    assert cost(attempts=0, started_at=None) == cost(hourly=0) == 0


def test_what_is_unknown_is_none():
    assert cost(hourly=None) is None
    assert cost(attempts=2) is None
    assert cost(attempts=2, earlier=[1, None]) is None
