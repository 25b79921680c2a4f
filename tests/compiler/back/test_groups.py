"""A job group's header, and where its members are placed. The prices are GCP's."""

import pytest
import yaml

from skyiac.compiler.plan import Location
from tests.support import front
from tests.support.gcp import compile_loaded
from tests.support.groups import compile_group


def text(header=None, **tasks):
    tasks = tasks or {"server": {}, "client": {}}
    documents = [{"name": name, "run": "true", **keys} for name, keys in tasks.items()]
    return yaml.safe_dump_all([{"name": "rl", "execution": "parallel", **(header or {})}, *documents], sort_keys=False)


def on(infra, **resources):
    return {"resources": {"infra": infra, **resources}}


def compiled(header=None, kept=None, **tasks):
    return compile_group(front.loaded(text(header, **tasks), "up"), compile_loaded, kept)


def regions(members):
    return [each.plan.placement.region for each in members.values()]


def test_each_task_gets_a_cluster_that_knows_its_group_and_ends_by_itself():
    members = compiled({"primary_tasks": ["client"], "termination_delay": "1m"})

    server, client = (each.plan for each in members.values())
    assert (server.name, client.name) == ("rl.server", "rl.client")
    assert (server.group.tasks, server.group.primaries) == (("server", "client"), ("client",))
    assert (server.group.termination_delay, client.group.termination_delay) == (60, 0)
    assert server.jobs[0].envs == {"SKYPILOT_JOBGROUP_NAME": "rl"}
    assert (server.autostop.down, client.autostop.down, server.group.is_connected) == (True, True, True)


@pytest.mark.parametrize("header", [{}, {"primary_tasks": []}])
def test_by_default_every_task_is_primary(header):
    assert front.loaded(text(header), "up").group.primaries == ("server", "client")


@pytest.mark.parametrize(
    ("written", "delays"),
    [(30, [0, 30, 30]), ("5m", [0, 300, 300]), ({"b": "10s"}, [0, 10, 0]), ({"default": 5, "c": "1m"}, [0, 5, 60])],
)
def test_the_forms_of_termination_delay(written, delays):
    group = front.loaded(text({"primary_tasks": ["a"], "termination_delay": written}, a={}, b={}, c={}), "up").group
    assert list(map(group.delay_of, "abc")) == delays


@pytest.mark.parametrize(
    ("file", "code"),
    [
        (text({"termination_delay": {"sever": 1}}), "invalid-value"),
        (text({"termination_delay": "soon"}), "invalid-value"),
        (text({"termination_delay": -1}), "invalid-value"),
        (text(None, a={}, A={}), "duplicate-name"),
        (text(None, **{"a.b": {}, "c": {}}), "invalid-name"),
        (text(None, **{"a\n1.2.3.4 b": {}, "c": {}}), "invalid-value"),
    ],
)
def test_a_bad_header_or_name_is_an_error(file, code):
    assert {found for _, found in front.found(file)} == {code}


def test_a_delay_that_applies_to_no_task_gets_a_note():
    assert front.only(text({"termination_delay": 5}), "note").code == "ignored-key"


def test_a_task_with_nothing_to_run_is_refused():
    assert [each.code for each in front.refusal(compiled, a={}, b={"run": None})] == ["nothing-to-run"]


def test_a_task_that_names_no_region_follows_the_others():
    members = compiled(server={}, client=on("gcp/europe-west4"))

    assert regions(members) == ["europe-west4"] * 2
    assert {offer.placement.region for offer in members["server"].alternatives()} == {"europe-west4"}


def test_the_region_is_the_cheapest_for_all_together_and_a_running_group_stays_in_its_own():
    tasks = {"server": on("gcp", accelerators="L4"), "client": on("gcp", accelerators="H100:8")}
    members = compiled(**tasks)

    prices = [sum(offer.cost.hourly for offer in offers.values()) for offers in members["server"].group_offers()]
    assert len(set(regions(members))) == 1 < len(prices)
    assert sum(each.plan.cost.hourly for each in members.values()) == pytest.approx(min(prices))
    assert regions(compiled(kept=Location(cloud="gcp", region="europe-west4"), **tasks)) == ["europe-west4"] * 2


def test_tasks_in_two_regions_need_inter_connection_false():
    tasks = {"server": on("gcp/us-central1"), "client": on("gcp/europe-west4")}

    (error,) = front.refusal(compiled, **tasks)
    assert (error.code, "inter_connection: false" in error.hint) == ("no-shared-network", True)
    members = compiled({"inter_connection": False}, **tasks)
    assert regions(members) == ["us-central1", "europe-west4"]
    assert not members["server"].plan.group.is_connected


def test_tasks_in_two_networks_are_refused():
    (error,) = front.refusal(compiled, server={}, client={"config": {"gcp": {"vpc_name": "other"}}})
    assert error.code == "no-shared-network"


def test_a_task_that_cannot_see_the_primaries_end_is_told_when_it_ends():
    header = {"primary_tasks": ["client"], "inter_connection": False}

    def is_told(**server):
        found = compiled(header, server=server, client={})["server"].diagnostics
        return any("after a day" in each.message for each in found)

    assert (is_told(), is_told(job={"max_runtime": "2h"})) == (True, False)


def test_two_tasks_cannot_write_to_one_disk():
    def mounting(name):
        return on("gcp/us-central1/us-central1-a", volumes=[{"name": name, "path": "/data", "disk_size": 10}])

    assert {each.code for each in front.refusal(compiled, a=mounting("one"), b=mounting("one"))} == {"shared-disk"}
    assert len(compiled(a=mounting("one"), b=mounting("two"))) == 2
