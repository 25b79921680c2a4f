import pytest

from skyiac.components.record import guarded_parts
from skyiac.errors import SkyiacError
from skyiac.provider.component_record import ComponentRecord
from skyiac.tokens import BUCKET, JOB

INSTANCE = "skyiac:nebius:Instance"


def check(before, after):
    ComponentRecord(None).check_update({"guarded": before}, {"guarded": after})


@pytest.mark.parametrize(
    ("cloud", "token", "inputs", "is_guarded"),
    [
        ("gcp", "gcp:compute/instance:Instance", {}, True),
        ("gcp", "gcp:compute/firewall:Firewall", {}, False),
        ("kubernetes", "kubernetes:apps/v1:StatefulSet", {}, True),
        ("kubernetes", "kubernetes:core/v1:PersistentVolumeClaim", {"metadata": {}}, True),
        ("kubernetes", "kubernetes:core/v1:Secret", {}, False),
        ("local", BUCKET, {"persistent": False}, True),
        ("local", BUCKET, {"persistent": True}, False),
        ("local", JOB, {}, False),
    ],
)
def test_only_what_holds_data_or_work_is_guarded(cloud, token, inputs, is_guarded):
    assert bool(guarded_parts(cloud, token, "part", inputs)) == is_guarded


def test_an_update_that_restarts_a_node_is_refused_and_another_passes():
    def head(**inputs):
        return guarded_parts("nebius", INSTANCE, "head", {"preset": "1gpu", "labels": {}} | inputs)

    check(head(), head(labels={"team": "a"}))
    check(head(), head() | guarded_parts("nebius", INSTANCE, "worker", {}))
    with pytest.raises(SkyiacError, match="would change `preset` of head"):
        check(head(), head(preset="8gpu"))


def test_a_move_to_another_cloud_is_refused_unless_either_side_allows_loss():
    here, there = guarded_parts("local", "skyiac:local:Node", "head", {}), guarded_parts("nebius", INSTANCE, "head", {})

    with pytest.raises(SkyiacError, match="would delete head"):
        check(here, there)
    check(here, None)
    check(None, there)
