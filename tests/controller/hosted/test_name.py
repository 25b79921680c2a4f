"""What follows from the name of the hosted controller's cluster."""

import pytest

from skyiac.compiler.hosted import HOSTED_CONTROLLER
from skyiac.compiler.overrides import Overrides
from skyiac.compiler.plan import Cost, Placement, Plan
from skyiac.deploy.limits.usage import usage_of_plan
from skyiac.deploy.preview.sources import load_file
from skyiac.errors import SkyiacError
from skyiac.lifecycle.limits import Usage
from skyiac.lifecycle.needs import why_controller_is_needed
from skyiac.lifecycle.phase import Launching, Stopping, Up
from skyiac.state.plan_summary import Autostop, PlanSummary


@pytest.mark.parametrize("phase", [Up(), Launching(1, 0), Stopping()])
def test_it_never_needs_a_controller(phase):
    def need(name):
        return why_controller_is_needed(PlanSummary(name, name, "gcp", autostop=Autostop(1, down=True)), phase)

    assert need("train")
    assert need(HOSTED_CONTROLLER) is None


def test_the_limits_count_its_cost_and_no_cluster():
    names = {"name": HOSTED_CONTROLLER, "physical_name": HOSTED_CONTROLLER}
    plan = Plan(**names, cost=Cost(hourly=0.04), infrastructure={}, placement=Placement(cloud="gcp"))

    assert usage_of_plan(plan.to_json(), "me") == Usage("me", 0.04, clusters=0)


def test_no_task_may_take_it(tmp_path):
    (tmp_path / "task.yaml").write_text(f"name: {HOSTED_CONTROLLER}\nrun: x\n")

    with pytest.raises(SkyiacError, match="keeps the name"):
        load_file("task.yaml", None, Overrides(), tmp_path, "up")
