"""The commands on stored states of a service and a job group. No engine is at hand, and no agent answers."""

import subprocess
import sys

import pytest

import skyiac
from skyiac.cli.billing import _lines
from skyiac.cli.main import run
from skyiac.cli.names import cluster_names
from skyiac.deploy.costs.spend import save_final_spend
from skyiac.state.backend import Kind
from tests.support.cli import Result
from tests.support.parents import ended, private_store, put_cluster, put_front, put_member, put_replica


@pytest.fixture
def store(tmp_path, monkeypatch):
    """`chat.v2` only looks like a part of the service."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SKYIAC_PULUMI", "/no/such/engine")
    monkeypatch.setattr("skyiac.controller.background.start_if_needed", lambda *_, **__: None)
    store = private_store()
    put_front(store)
    put_replica(store, 10, version=2)
    put_replica(store, 9)
    put_cluster(store, "chat.v2", 100)
    put_member(store, "client", hourly=3)
    put_member(store, "server", hourly=4)
    return store


@pytest.fixture
def cli(store, capfd):
    def cli(line, code=0):
        result = Result(run(line.split()), *capfd.readouterr())
        assert result.code == code, result
        return result

    return cli


def delete(store, state):
    store.backend.checkpoints(Kind.CLUSTER).file(state.id.name).unlink()
    save_final_spend(store, state)


def names_in(table):
    return [line[:2] + line[2:].split(" ")[0] for line in table.partition("\n\n")[0].splitlines()[1:]]


def test_status_holds_children_in_their_parent_with_the_whole_cost(cli):
    service, other, group = cli("status --format json").json

    assert [(each["name"], each["kind"], each["hourly_cost"]) for each in (service, other, group)] == [
        ("chat", "service", 21),
        ("chat.v2", "cluster", 100),
        ("rl", "group", 7),
    ]
    assert [(each["id"], each["version"]) for each in service["replicas"]] == [(9, 1), (10, 2)]
    assert {each["status"] for each in service["replicas"]} == {"UNKNOWN"}
    assert [each["name"] for each in group["members"]] == ["rl.server", "rl.client"]


def test_the_table_indents_children_and_counts_each_cost_once(cli):
    shown = cli("status").out

    assert names_in(shown) == ["chat", "  chat.9", "  chat.10", "chat.v2", "rl", "  rl.server", "  rl.client"]
    assert "1 service, 1 job group: $128.00/h" in shown


@pytest.mark.parametrize(
    ("pattern", "found"),
    [("chat", ["chat"]), ("rl", ["rl"]), ("r?", ["rl"]), ("chat.9", ["chat.9"]), ("rl.*", ["rl.client", "rl.server"])],
)
def test_a_pattern_that_matches_only_children_lists_them_as_clusters(cli, pattern, found):
    assert [each["name"] for each in cli(f"status {pattern} --format json").json] == found
    assert [each.name for each in skyiac.status(pattern)] == found


def test_a_replica_whose_service_is_gone_is_still_listed(store, cli):
    store.backend.checkpoints(Kind.CLUSTER).file("chat").unlink()

    listed = cli("status chat --format json").json

    assert {each["name"]: each["parent"] for each in listed} == {"chat.9": "chat", "chat.10": "chat"}


def test_status_of_a_service_loads_nothing_slow(store):
    for number in range(5):  # With so many connections to look up, `status` starts no engine for any.
        put_replica(store, number + 1)
    command = [sys.executable, "-X", "importtime", "-m", "skyiac", "status"]

    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr

    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "skyiac.controller.service_status" in loaded
    assert loaded & {"pydantic", "pulumi", "cryptography"} == set()


@pytest.mark.parametrize(
    ("line", "code", "said"),
    [
        ("stop chat -y", 1, "chat is a service, and cannot be stopped"),
        ("stop chat.9 -y", 1, "chat.9 is a replica of the service chat"),
        ("start chat.9 -y", 1, "the controller replaces a replica"),
        ("autostop chat", 1, "min_replicas: 0"),
        ("exec chat.9 -- true", 1, "`skyiac ssh chat --replica ID -- COMMAND`"),
        ("cancel chat --all", 1, "`skyiac down chat` deletes the service"),
        ("cancel chat.10 1", 1, "its jobs must keep running"),
        ("retry chat.9 1", 1, "--rerun"),
        ("wait chat", 1, "its jobs never end"),
        ("logs chat --replica 3", 1, "has no replica 3\nhelp: it has 9, 10"),
        ("ssh chat.v2 --replica 1", 1, "is not a service"),
        ("logs chit --replica 1", 1, "did you mean `chat`?"),
        ("status chat.9 --token", 1, "name its service, chat"),
        ("status chat* --token", 2, "the name of one service"),
        ("status rl --ip", 1, "name one, such as rl.client"),
        ("ssh rl", 1, "name one of its clusters: rl.server, rl.client"),
        ("exec rl -- true", 1, "rl is a job group"),
        ("logs rl 1", 2, "name one of its clusters"),
        ("wait rl 1", 2, "name one of its clusters"),
        ("cancel rl 1", 2, "name one of its clusters"),
    ],
)
def test_a_refusal_says_the_cause_and_the_fix(cli, line, code, said):
    assert said in cli(line, code).err


def test_a_service_with_no_auth_has_no_token(store, cli):
    put_front(store, "open", has_token=False)
    assert "asks for no token" in cli("status open --token", 1).err


@pytest.mark.parametrize("command", ["stop", "start", "autostop"])
def test_a_glob_passes_over_a_service(store, cli, monkeypatch, command):
    monkeypatch.setattr("skyiac.state.ownership.is_own", lambda *_: True)
    monkeypatch.setattr("skyiac.cli.controller.leave_to_controller", lambda *_: None)
    assert cli(f"{command} cha? -y").err == "note: chat is left: it is a service\n"


@pytest.mark.parametrize(("outcome", "code"), [("SUCCEEDED", 0), ("FAILED", 100), (None, 103)])
def test_wait_for_a_group_exits_with_the_status_of_its_primary(store, cli, outcome, code):
    put_member(store, "client", **ended(outcome))
    assert cli("wait rl", code).err == f"Job group rl {outcome or 'CANCELLED'}.\n"


def test_cost_adds_up_a_service_with_the_replicas_that_it_has_had(store, cli):
    delete(store, put_replica(store, 1, hourly=50))

    report = cli("cost chat --format json").json

    (service,) = report["services"]
    assert (service["hourly_cost"], service["spent"]) == (21, pytest.approx(2 + 10 + 10 + 50, rel=0.01))
    assert report["total"]["spent"] == pytest.approx(service["spent"])
    assert {each["name"] for each in report["clusters"]} == {"chat", "chat.1", "chat.9", "chat.10"}
    assert names_in(cli("cost chat").out) == ["chat", "  chat", "  chat.9", "  chat.10"]
    assert "  chat.1" in names_in(cli("cost chat --all").out)
    assert names_in(cli("cost chat.1").out) == ["chat.1"]


def test_cost_lists_a_group_that_was_made_again_twice(store, cli):
    for task in ("server", "client"):
        delete(store, put_member(store, task, "again", hourly=1))
    put_member(store, "server", "again", hourly=5, hours=0)

    groups = cli("cost again --format json").json["groups"]

    assert [(each["status"], each["resources"], round(each["spent"])) for each in groups] == [
        ("ENDED", "2 tasks", 2),
        ("LIVE", "1 task", 0),
    ]


def test_the_bill_after_up_is_the_whole_service_s(store):
    states = store.read_all(Kind.CLUSTER)

    own, others = _lines(states, {state.id for state in states if state.is_front})

    assert own.startswith("Service chat bills $21.00/h")
    assert "3 more stacks, $107.00/h" in others


def test_completion_offers_a_group_s_name(store):
    assert cluster_names("r") == ["rl", "rl.client", "rl.server"]
    assert cluster_names("rl.s") == ["rl.server"]
