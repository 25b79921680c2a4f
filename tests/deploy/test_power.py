from types import SimpleNamespace

import pytest

from skyiac.deploy.apply.power import require_switches
from skyiac.errors import SkyiacError
from tests.support.gcp import compiled


def state_of(accelerators, switches):
    plan = compiled({"accelerators": accelerators}, task={"num_nodes": 2}).plan.to_json()
    resources = [{"type": f"skyiac:gcp:{name}"} for name in switches]
    return SimpleNamespace(id="train", cloud="gcp", plan=plan, resources=resources, record=SimpleNamespace(file="t"))


@pytest.mark.parametrize(("accelerators", "switch"), [("H100:8", "Switch"), ("tpu-v6e-1", "TpuSwitch")])
def test_stop_refuses_a_cluster_with_a_node_that_it_would_leave_running(accelerators, switch):
    require_switches(state_of("L4", []))
    require_switches(state_of(accelerators, [switch] * 2))
    with pytest.raises(SkyiacError, match="still run"):
        require_switches(state_of(accelerators, [switch]))
