"""What is said, and what can still be ended, when both copies of the generated passphrase are gone."""

import json
import shutil

import pytest

from skyiac.engine.deployment import Deployment
from skyiac.errors import SkyiacError
from skyiac.home import skyiac_home
from skyiac.state.backend import Backend, Kind, StackId
from skyiac.state.lost_secrets import without_secrets
from skyiac.state.state import StackState
from tests.formats.stored import RELEASES
from tests.support.cli import local_task, local_volume
from tests.support.processes import processes_under


def lose_passphrase(home):
    for path in home.glob("passphrase*"):
        path.unlink()


@pytest.mark.full
def test_the_cause_is_named_and_the_cluster_and_its_volume_can_still_be_deleted(skyiac):
    skyiac.write("infra/data.yaml", local_volume("data"))
    task = local_task("train", run="sleep 600", secrets={"TOKEN": None}, volumes={"~/data": "data"})
    skyiac.write("infra/train.yaml", task)
    skyiac("up", "infra", "-y", "--secret", "TOKEN=hush-hush")
    lose_passphrase(skyiac.home)

    for command in (["down", "train", "-y"], ["volumes", "delete", "data", "-y"], ["drift"]):
        said = skyiac(*command, code=1).err
        assert "the passphrase of data, train is missing" in said
        assert "--without-passphrase" in said
    assert skyiac.clusters()["train"]["status"] == "UP"
    skyiac("unlock", "train")

    skyiac("down", "train", "-y", "--without-passphrase")
    assert (skyiac.node_directories(), processes_under(skyiac.home / "nodes")) == ([], [])
    skyiac("volumes", "delete", "data", "-y", "--without-passphrase")
    assert not [*skyiac.home.glob("volumes/*"), *skyiac.home.glob("passphrase*")]
    assert not list(skyiac.home.glob("state/.pulumi/stacks/*/*.json"))


def test_no_backend_gets_a_new_passphrase_while_a_stack_needs_the_lost_one(tmp_path):
    shutil.copytree(RELEASES[-1] / "home", skyiac_home())
    lose_passphrase(skyiac_home())
    team = Backend(f"file://{tmp_path / 'team'}")

    assert Backend("s3://bucket", secrets_provider="awskms://key").passphrase()
    for backend in (Backend.private(), team):
        with pytest.raises(SkyiacError, match=r"passphrase of .*train is missing"):
            backend.passphrase()

    Backend.private().directory.rename(team.directory)
    team.remember()
    with pytest.raises(SkyiacError, match=r"passphrase of .*train is missing"):
        team.passphrase()
    assert not list(skyiac_home().glob("passphrase*"))

    shutil.rmtree(team.directory)
    assert team.passphrase() == (skyiac_home() / "passphrase").read_text()


def test_a_state_without_its_secrets_still_deletes_each_node():
    secret = {"4dabf18193072939515e22adb298388d": "1b47061264138c4ac30d75fd1eb44270", "ciphertext": "v1:a:b"}
    stored = json.loads((RELEASES[-1] / "home/state/.pulumi/stacks/skyiac/train.json").read_text())
    deployment = stored["checkpoint"]["latest"]
    begun = {
        "urn": "keys",
        "type": "kubernetes:core/v1:Secret",
        "custom": True,
        "inputs": {"data": secret, "metadata": {"name": "a"}},
    }
    deployment["pending_operations"] = [{"type": "creating", "resource": begun}]

    state = StackState(StackId(Kind.CLUSTER, "train"), Deployment.from_json({"deployment": deployment}, "train"))

    stripped = without_secrets(state).to_json()["deployment"]

    assert "ciphertext" not in json.dumps(stripped)
    assert stripped["pending_operations"][0]["resource"]["inputs"] == {"metadata": {"name": "a"}}
    retained = {each["type"]: each.get("retainOnDelete", False) for each in stripped["resources"]}
    assert (retained["skyiac:local:Node"], retained["skyiac:index:Agent"]) == (False, True)
