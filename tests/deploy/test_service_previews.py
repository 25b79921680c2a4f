"""What `compile` and `preview` say of a service, and the limits that it is held to."""

import pytest
import yaml

from skyiac.cli.plans import print_manifests
from skyiac.client.service.ports import free_port
from skyiac.deploy.preview.sources import Compilation
from tests.support.cli import local_task
from tests.support.pages import ROOT
from tests.support.service_plans import Services, service_task
from tests.support.services import write_service

RANGE = {"min_replicas": 2, "max_replicas": 5, "target_in_flight_per_replica": 8}


def test_compile_shows_the_replicas_and_the_cost_at_both_ends(skyiac):
    arguments = ("compile", ROOT / "examples/service-spot.yaml", "--infra", "gcp/us-central1")
    text, service = skyiac(*arguments).out, skyiac.json(*arguments)["service"]
    least, most = service["min_cost"]["hourly"], service["max_cost"]["hourly"]

    assert text.startswith("service chat: 0 to 4 replicas of 1 node (g2-standard-4 L4:1 spot) on gcp/us-central1")
    assert f"${least:.2f}/h with 0 replicas, and at most ${most:.2f}/h with 4 replicas" in text
    assert "(e2-small)" in text
    assert "skyiac-gateway" not in text


def test_the_manifests_are_the_fronts_and_the_first_replicas(tmp_path, capsys):
    print_manifests(Compilation(False, (Services(tmp_path).compile(service_task(infra="k8s")),), ()))
    printed = yaml.safe_load_all(capsys.readouterr().out)
    front, replica = (each["metadata"]["name"] for each in printed if each["kind"] == "StatefulSet")
    assert (front, replica.endswith("-1")) == ("chat", True)


def test_limits_count_the_fewest_replicas_before_anything_is_made(skyiac):
    skyiac.write(
        ".skyiac.yaml",
        {"local": {"accelerators": {"H100": 8}}, "policy": {"total": {"accelerators": 3, "clusters": 3}}},
    )
    file = write_service(skyiac, local_task("web", resources={"accelerators": "H100:2"}), replica_policy=RANGE)

    refused = skyiac("up", file, "-y", code=1).err

    assert "service web: 2 to 5 replicas of 1 node (H100:2) on local" in refused
    assert "policy.total.clusters: 0 → 3 of 3\n" in refused
    assert "policy.total.accelerators allows 3, and this alone needs 4" in refused
    assert skyiac.node_directories() == []


@pytest.mark.full
def test_a_preview_says_what_an_edit_does_to_the_replicas(skyiac):
    def previewed(says="one", flags=(), **service):
        (stack,) = (found := skyiac.json("preview", write_service(skyiac, task, says, **own_port, **service), *flags))[
            "stacks"
        ]
        changes = [(each["op"], each["name"], *each["reasons"]) for each in found["changes"]]
        return changes, stack["service"]["update"], " ".join(stack["notes"])

    own_port = {"load_balancer": {"port": free_port()}}
    task = local_task("web", envs={"MODEL": "small"}, secrets={"KEY": "first"})
    skyiac.write(".skyiac.yaml", {"policy": {"total": {"clusters": 3}}})
    skyiac("up", write_service(skyiac, task, replicas=1, **own_port), "-y")
    skyiac("preview", "service.yaml", "--check")

    [(op, name, reason)], update, notes = previewed(replicas=2)
    assert (op, name, update, notes) == ("update", "web-replicas", None, "no replica is replaced")
    assert reason.startswith("service.yaml:")
    assert reason.endswith(" service.replicas: 1 → 2")
    assert "policy.total.clusters: 2 → 3 of 3\n" in skyiac("preview", "service.yaml", "--check", code=3).out
    assert "pass -y to agree" in skyiac("up", "service.yaml", code=1).err

    [(op, _, reason)], update, notes = previewed("two", replicas=1)
    assert (op, update, reason.endswith(" workdir changed")) == ("replace", "rolling", True)
    assert notes.startswith("a rolling update to version 2")
    assert "policy.total.clusters: 2 of 3\n" in skyiac("preview", "service.yaml").out

    [(op, _, *reasons)], update, _ = previewed(flags=("--secret", "KEY=second"), replicas=1, update="blue_green")
    assert (op, update, reasons[-1]) == ("replace", "blue_green", "secret changed")

    comment = skyiac("preview", "service.yaml", "--env", "MODEL=private-name", "--format", "markdown").out
    assert "### Service `web`" in comment
    assert "envs.MODEL changed" in comment
    assert "private-name" not in comment
