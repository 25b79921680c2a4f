"""What `watch` and `status --refresh` delete when a head cannot be read, with the engine replaced."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from skyiac.compiler.plan import AutostopPlan, Cost
from skyiac.controller import shutdown
from skyiac.controller.launch import RefusedError
from skyiac.deploy.apply import preserve
from skyiac.deploy.job_records.outlook import Halted, Lost, Printed, Readable, Silent, is_head_off
from skyiac.errors import SkyiacError
from skyiac.lifecycle.observation import Nodes, NodeState
from skyiac.lifecycle.records import after_failed_save, is_save_given_up
from skyiac.state.backend import Backend
from skyiac.state.context import OperationContext
from skyiac.state.store import Store
from tests.support.lifecycle import HEAD, WORKER, nodes, plan, record, state

AUTODOWN = AutostopPlan(idle_minutes=0, down=True)


@pytest.fixture
def remove(tmp_path, monkeypatch):
    """Gives the steps of a removal in which every save fails."""

    def run(outlook, *, powers_off=True, wakes=0, failed_saves=0, **keys):
        steps, stack = [], state(record(plan(**{"autostop": AUTODOWN} | keys), wakes=wakes, failed_saves=failed_saves))

        def write_record(store, state, locks, written):
            steps.append("delete" if written.rest else "count")
            return stack

        def clear(store, state, outlook):
            steps.extend(["use the backup"] * isinstance(outlook, Lost))

        def failing(step):
            def fail(*_):
                steps.append(step)
                raise SkyiacError("unreachable", "no route")

            return fail

        monkeypatch.setenv("SKYIAC_HOME", str(tmp_path))
        monkeypatch.setattr(preserve, "save", failing("read"))
        monkeypatch.setattr(preserve, "save_parts", failing("read"))
        monkeypatch.setattr(preserve, "save_from_halted", failing("start"))
        monkeypatch.setattr(shutdown, "outlook_for", lambda *_: outlook)
        monkeypatch.setattr(shutdown, "powers_off", lambda _: powers_off)
        monkeypatch.setattr(shutdown, "bills_until_deleted", lambda _: not powers_off and stack.summary.hourly != 0)
        monkeypatch.setattr(shutdown, "write_record", write_record)
        monkeypatch.setattr(shutdown, "clear_after_removal", clear)
        store = Store(Backend(f"file://{tmp_path}"), OperationContext())
        try:
            shutdown._remove(store, stack, store, replace(stack.record, rest="down"))
        except SkyiacError as error:
            steps.append("ask for a person" if isinstance(error, RefusedError) else "keep")
        return list(dict.fromkeys(steps))

    return run


def test_a_vm_that_is_still_powering_off_is_kept(remove):
    assert remove(Silent("no answer")) == remove(Halted()) == ["start", "keep"]


def test_a_silent_pod_is_kept_until_the_time_is_up(remove):
    assert remove(Silent("no answer"), powers_off=False) == ["count", "keep"]
    assert remove(Silent("no answer"), powers_off=False, failed_saves=2) == ["delete", "use the backup"]


def test_the_tries_end_with_a_call_for_a_person(remove):
    assert remove(Halted(), wakes=3) == ["ask for a person"]


@pytest.mark.parametrize(
    ("outlook", "keys"),
    [(Readable(), {"powers_off": False}), (Readable(), {"autostop": None}), (Printed(()), {"cost": Cost()})],
)
def test_what_bills_meanwhile_is_kept_after_a_failed_save_until_the_time_is_up(remove, outlook, keys):
    assert remove(outlook, **keys) == ["read", "count", "keep"]
    assert remove(outlook, failed_saves=2, **keys) == ["read", "delete", "use the backup"]


def test_what_stops_by_itself_or_is_free_is_kept_for_good(remove):
    assert remove(Readable(), failed_saves=9) == ["read", "keep"]
    assert remove(Readable(), failed_saves=9, powers_off=False, cost=Cost(hourly=0)) == ["read", "keep"]
    assert remove(Printed(()), failed_saves=9, cost=Cost(hourly=1, while_stopped=0)) == ["read", "keep"]


@pytest.mark.parametrize(("interval", "given_up_after"), [(1, 600), (30, 600), (86400, 2 * 86400)])
def test_a_save_is_given_up_only_after_ten_minutes_and_three_tries(interval, given_up_after):
    stored, waited = record(), 0
    while not is_save_given_up(stored := after_failed_save(stored, 5000 + waited)):
        waited += interval
    assert waited == given_up_after


@pytest.mark.parametrize(("outage", "is_saved"), [(0, True), (599, True), (601, False)])
def test_up_down_outlasts_an_outage_up_to_its_time_limit(monkeypatch, outage, is_saved):
    pauses = []

    def save(store, state):
        if sum(pauses) <= outage:
            raise SkyiacError("unreachable", "no route")
        return "the record"

    monkeypatch.setattr(preserve, "save", save)
    monkeypatch.setattr(preserve, "find_saved", lambda *_: None)
    monkeypatch.setattr(preserve, "describe_loss", lambda *_: "its logs")
    monkeypatch.setattr(preserve, "time", SimpleNamespace(monotonic=lambda: sum(pauses)))
    store = SimpleNamespace(context=OperationContext())
    monkeypatch.setattr(store.context.interrupt, "sleep", pauses.append)

    result = preserve.preserve(store, state(), None, Readable(), lambda problem: True, retry_seconds=600)

    assert result == (("the record", Readable()) if is_saved else (None, Lost("no route")))


def test_a_head_is_off_as_soon_as_its_stateful_set_is_scaled_down():
    pods = frozenset({HEAD, WORKER})
    for ended in ({HEAD}, {WORKER}, set(), pods):
        assert is_head_off(Nodes(pods, frozenset(ended), {"train-statefulset": NodeState.STOPPED}))
    assert is_head_off(nodes(NodeState.STOPPED, None))
    assert not is_head_off(nodes(NodeState.LOST, NodeState.STOPPED))
