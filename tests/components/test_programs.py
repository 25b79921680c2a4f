"""Components in a user's own program, as skyiac's commands see them and as the guard holds them."""

import pytest

from tests.support.cli import files_holding, local_volume
from tests.support.programs import apply, check_seen_and_left_alone, start_program

pytestmark = pytest.mark.full


def cluster(**arguments):
    given = {"infra": "local", "num_nodes": 2, "run": "echo kept > result; sleep 600"} | arguments
    return f"Cluster('train', **{given!r})"


def test_commands_see_a_program_and_change_nothing_of_it(skyiac):
    check_seen_and_left_alone(start_program(skyiac))
    assert not files_holding("canary", skyiac.home / "state", *skyiac.home.glob("backends/*"))


def test_an_edit_that_loses_a_node_is_refused_until_it_is_allowed(skyiac):
    user = start_program(skyiac)
    apply(user, cluster(), "--skip-preview")
    user.await_status("dev-train", 1, "RUNNING")
    nodes = user.node_directories()
    other = "\nVolume('new', type='local-dir', infra='local')"

    assert "no longer has the cluster train" in apply(user, "", code=None).text
    assert "would change the place, size" in apply(user, cluster(cpus=1) + other, code=None).text
    assert "would delete train-worker-1" in apply(user, cluster(num_nodes=1) + other, code=None).text
    assert not list(user.home.glob("volumes/*"))  # Not even the harmless part was begun.
    assert "would delete train-worker-1" in apply(user, cluster(num_nodes=1), "--skip-preview", code=None).text
    assert (user.node_directories(), user.jobs("dev-train")[1]["status"]) == (nodes, "RUNNING")

    apply(user, cluster(num_nodes=3, envs={"A": "b"}), "--skip-preview")
    apply(user, cluster(num_nodes=1, allow_loss=True), "--skip-preview")
    assert len(user.node_directories()) == 1
    apply(user, "", "--skip-preview")
    assert (user.node_directories(), user.clusters()) == ([], {})


def test_a_destroy_needs_no_consent(skyiac):
    apply(user := start_program(skyiac), cluster(num_nodes=1), "--skip-preview")
    user.pulumi("destroy", "--yes")
    assert user.node_directories() == []


def test_another_passphrase_hides_only_the_queue(skyiac):
    apply(start_program(skyiac), cluster(num_nodes=1), "--skip-preview")

    assert skyiac.clusters()["dev-train"]["status"] == "UNKNOWN"
    assert "set PULUMI_CONFIG_PASSPHRASE as you do for `pulumi`" in skyiac("queue", "dev-train", code=1).err
    assert skyiac.json("status", "--orphans")["orphans"] == []


def test_a_damaged_program_is_reported_and_nothing_is_called_an_orphan(skyiac):
    apply(user := start_program(skyiac), cluster(num_nodes=1), "--skip-preview")
    file = skyiac.home / "state/.pulumi/stacks/lab/dev.json"
    file.write_bytes(file.read_bytes()[:-100])

    assert "the Pulumi stack lab/dev is damaged" in user("status").err
    refused = user("status", "--orphans", code=1)
    assert ("is damaged" in refused.err, refused.out) == (True, "")


def test_an_error_while_a_cluster_is_declared_ends_the_run(skyiac):
    program = """
        def rule(resource):
            assert "Job" not in resource.type_, "no jobs here"
        Cluster("train", infra="local", run="true", opts=pulumi.ResourceOptions(transformations=[rule]))
    """
    assert "no jobs here" in apply(start_program(skyiac), program, code=None).text


def test_a_rotation_keeps_the_passphrase_that_a_program_shares(skyiac):
    skyiac("up", skyiac.write("v.yaml", local_volume("data")), "-y")
    generated = {"PULUMI_CONFIG_PASSPHRASE": (skyiac.home / "passphrase").read_text()}
    apply(start_program(skyiac.but(env=generated)), "", "--skip-preview")

    assert "your Pulumi stack lab/dev" in skyiac("state", "rotate", "-y", code=1).err


def test_a_program_that_a_move_leaves_behind_has_no_orphans(skyiac, tmp_path):
    apply(user := start_program(skyiac), cluster(num_nodes=1), "--skip-preview")
    user("up", user.write("v.yaml", local_volume("data")), "-y")

    user("state", "move", tmp_path / "moved", "-y")

    user.write(".skyiac.yaml", {"state": {"backend": str(tmp_path / "moved")}})
    assert user.json("status", "--orphans")["orphans"] == []
