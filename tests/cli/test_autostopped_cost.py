from datetime import datetime, timezone

import pytest

from skyiac.deploy.clusters.autostopped import autostops_among
from skyiac.remote.transport import UnreachableError
from skyiac.state.backend import Backend, Kind
from skyiac.state.context import OperationContext
from skyiac.state.store import Store
from tests.support.cli import local_task
from tests.support.lifetime import await_autostop
from tests.support.states import edit_stack, priced
from tests.support.users import become


@pytest.mark.full
def test_an_autostop_that_the_state_lacks_ends_the_running_price(skyiac, monkeypatch):
    skyiac("up", "-y", "-d", skyiac.write("dev.yaml", local_task("dev", run="true", resources={"autostop": 0})))
    await_autostop(skyiac, "dev")
    edit_stack(skyiac, "dev", priced(3600, hours=1, cost={"hourly": 3600, "while_stopped": 0.0001}))

    become(skyiac, monkeypatch)
    states = Store(Backend.private(), OperationContext()).read_all(Kind.CLUSTER)
    mark = autostops_among(states, {"dev": UnreachableError("it is off, as a VM would be")})["dev"]
    status, (cost,) = skyiac.clusters()["dev"], skyiac.json("cost")["clusters"]
    until_it_stopped = datetime.fromtimestamp(mark.at, timezone.utc) - datetime.fromisoformat(cost["made_at"])
    spent = pytest.approx(until_it_stopped.total_seconds(), abs=0.001)
    assert (status["status"], status["hourly_cost"]) == ("STOPPED", 0.0001)
    assert (cost["status"], cost["hourly_cost"], cost["spent"]) == ("STOPPED", 0.0001, spent)

    skyiac("down", "dev", "-y")
    assert skyiac.json("cost")["total"]["spent"] == spent


@pytest.mark.full
def test_an_up_that_wakes_it_does_not_count_the_time_that_it_was_stopped(skyiac):
    skyiac("up", "-y", "-d", skyiac.write("dev.yaml", local_task("dev", run="true", resources={"autostop": 0})))
    await_autostop(skyiac, "dev")
    edit_stack(skyiac, "dev", priced(3600, hours=1, cost={"hourly": 3600, "while_stopped": 0}))
    spent = skyiac.json("cost")["total"]["spent"]

    skyiac("up", "-y", "-d", "dev.yaml", "-i", 60)

    assert skyiac.json("cost")["total"]["spent"] == spent
    assert skyiac.changes("dev.yaml", "-i", 60) == []
