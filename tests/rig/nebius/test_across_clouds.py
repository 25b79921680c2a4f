from tests.rig.runpod.service import CENTRES, Runpod, in_use


def test_eight_h100_go_to_the_cheapest_cloud_and_on_to_the_next_when_it_has_none(skyiac, nebius, monkeypatch):
    """GCP is enabled and priced. It is the dearest, so nothing is asked of it."""
    monkeypatch.setenv("GOOGLE_OAUTH_ACCESS_TOKEN", "stand-in")
    monkeypatch.setenv("GOOGLE_PROJECT", "stand-in")
    skyiac.write(
        "task.yaml",
        {"resources": {"accelerators": "H100:8", "max_hourly_cost": 100}, "run": "echo $SKYPILOT_CLUSTER_INFO"},
    )
    with in_use(Runpod(), monkeypatch) as runpod:
        plan = skyiac.json("compile", "task.yaml")
        clouds = [each["placement"]["cloud"] for each in (plan, *plan["runners_up"])]
        assert clouds[:4] == ["runpod", "runpod", "nebius", "gcp"]
        runpod.sold_out = set(CENTRES)

        assert "nebius" in skyiac("up", "task.yaml", "-y").out

        assert (runpod.calls.count("POST /pods"), runpod.leftovers()) == (2, [])
        assert nebius.only("Instance").spec.resources.preset == "8gpu-128vcpu-1600gb"
        assert skyiac.changes("task.yaml") == []
