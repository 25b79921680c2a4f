import json
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest

from skyiac.errors import SkyiacError
from skyiac.meter import Meter
from skyiac.provider.record import Record, RecordInputs
from skyiac.provider.resource import Context
from skyiac.state.backend import Kind
from tests.support.states import edit_stack, priced

TASK = {"resources": {"infra": "local"}}
T0 = datetime(2026, 1, 1, tzinfo=timezone.utc)


def about(dollars):
    """A test's own minutes are metered too."""
    return pytest.approx(dollars, rel=0.01)


def by_name(report):
    return {each["name"]: each for each in [*report["clusters"], *report["volumes"]]}


@pytest.mark.full
def test_spend_follows_a_stack_through_changes_to_its_end_and_is_shared(skyiac, tmp_path):
    teammate = skyiac.but(cwd=tmp_path, home=tmp_path / "teammate", env={"SKYIAC_PULUMI": "/no/such/engine"})
    teammate.write(".skyiac.yaml", {"state": {"backend": f"file://{skyiac.home}/state"}})
    skyiac.write("infra/train.yaml", TASK)
    skyiac.write("infra/data.yaml", {"name": "data", "type": "local-dir", "infra": "local", "size": "1Gi"})
    assert skyiac("up", "infra", "-y").err.endswith("Cluster train bills $0.00/h. `skyiac down train` deletes it.\n")
    edit_stack(skyiac, "train", priced(3, hours=100))
    edit_stack(skyiac, "data", priced(0.5, hours=100), kind=Kind.VOLUME)
    assert teammate.json("cost")["total"] == {"hourly_cost": 3.5, "spent": about(350), "unpriced": 0}

    failed = skyiac("up", "missing.yaml", code=1).err.splitlines()
    assert failed[-1] == "Billing now: 2 stacks, $3.50/h. `skyiac cost` lists each."

    skyiac.write("infra/train.yaml", TASK | {"run": "exit 1"})
    assert skyiac("up", "infra", code=1).err.splitlines()[-1] == "Volume data bills $0.50/h."

    skyiac("up", "infra/train.yaml", "-y", code=100)
    train = by_name(teammate.json("cost"))["train"]
    assert (train["status"], train["hourly_cost"], train["spent"]) == ("LIVE", 0, about(300))

    state = skyiac.home / "state/.pulumi/stacks/skyiac/train.json"
    before_down = state.read_bytes()
    skyiac("down", "train", "-y")
    report = teammate.json("cost")
    assert (by_name(report)["train"]["status"], by_name(report)["train"]["spent"]) == ("ENDED", about(300))
    assert report["total"] == {"hourly_cost": 0.5, "spent": about(350), "unpriced": 0}
    assert "Cost now: $0.50/h" in teammate("cost").out

    state.write_bytes(before_down)  # As after a `down` that was killed: counted once.
    assert teammate.json("cost")["total"]["spent"] == about(350)
    edit_stack(skyiac, "train", priced(1, hours=100))  # As after a failover, with the same label: counted too.
    assert teammate.json("cost")["total"]["spent"] == about(450)


@pytest.mark.full
def test_an_up_that_fails_or_is_declined_ends_with_the_bill(skyiac):
    declined = skyiac("up", skyiac.write("a.yaml", TASK), code=1)
    assert declined.err.splitlines()[-1] == "This `up` leaves nothing that bills."

    (skyiac.home / "nodes").write_text("a file, where the nodes' directory belongs")
    last = skyiac("up", "a.yaml", "-y", code=1).err.splitlines()[-1]
    assert last.startswith("Cluster a was not made")
    assert "`skyiac down a`" in last

    edit_stack(skyiac, "a", priced(90, hours=10))  # A night without capacity.
    assert skyiac.json("cost")["total"] == {"hourly_cost": 0, "spent": 0, "unpriced": 0}
    (skyiac.home / "nodes").unlink()
    skyiac("up", "a.yaml", "-y")
    assert skyiac.json("cost")["total"]["spent"] == 0

    edit_stack(skyiac, "a", priced(0.04, hours=100, stopped=True))
    stopped = by_name(skyiac.json("cost"))["a"]
    assert (stopped["status"], stopped["hourly_cost"], stopped["spent"]) == ("STOPPED", 0.04, about(4))

    (skyiac.home / "state/.skyiac/spend").write_text("a file, where the notes' directory belongs")
    assert "`skyiac cost` will not count it" in skyiac("down", "a", "-y").err
    assert skyiac.clusters() == {}


def write_note(skyiac, label, days_ago=1, **changes):
    """A note as the first release writes it."""
    ended = datetime.now(timezone.utc) - timedelta(days=days_ago)
    note = {
        "format": 1, "name": label, "kind": "cluster", "infra": "gcp/us-east1", "resources": "1 node",
        "status": "ENDED", "hourly_cost": 0, "spent": 10, "is_complete": True, "made_by": None,
        "made_at": (ended - timedelta(hours=2)).isoformat(), "ended_at": ended.isoformat(),
    }  # fmt: skip
    path = skyiac.home / "state/.skyiac/spend" / f"{label}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(note | changes))
    return path


def test_what_ended_long_ago_is_counted_but_listed_only_on_request(skyiac):
    assert skyiac("cost").out == "No clusters or volumes, now or earlier.\n"
    write_note(skyiac, "recent")
    write_note(skyiac, "ancient", days_ago=31, spent=5, added_later=True)
    shown = skyiac("cost").out
    assert "ancient" not in shown
    assert "1 more, which spent $5.00" in shown
    assert "Spent so far: $15.00" in shown
    assert "ancient" in skyiac("cost", "--all").out
    assert skyiac.json("cost", "anc*")["total"]["spent"] == 5


def test_unknown_spend_is_never_zero(skyiac):
    write_note(skyiac, "unpriced", spent=None, is_complete=False)
    assert skyiac.json("cost")["total"] == {"hourly_cost": 0, "spent": None, "unpriced": 1}
    write_note(skyiac, "priced")
    assert "Spent so far: at least $10.00" in skyiac("cost").out


def test_a_damaged_note_is_named_and_a_newer_one_refused(skyiac):
    write_note(skyiac, "good")
    write_note(skyiac, "cut").write_text('{"format": 1, "na')
    result = skyiac("cost")
    assert "cut.json is damaged" in result.err
    assert "Spent so far: $10.00" in result.out
    write_note(skyiac, "cut", format=2)
    assert skyiac.json("cost", code=1)["error"]["code"] == "newer-format"


def test_the_meter_sums_each_rate_over_its_time():
    meter = Meter(T0, 10).switched(1, T0 + timedelta(hours=2)).switched(None, T0 + timedelta(hours=5))
    assert (meter.spent, meter.has_gaps) == (23, False)
    later = Meter.from_json(meter.to_json()).switched(2, T0 + timedelta(hours=9))
    assert (later.spent, later.has_gaps) == (23, True)


def test_a_clock_that_is_behind_refunds_nothing():
    assert Meter(T0, 10, spent=4).switched(1, T0 - timedelta(hours=1)) == Meter(T0, 1, spent=4)


def test_a_newer_meter_is_refused():
    with pytest.raises(SkyiacError, match="newer skyiac"):
        Meter.from_json(Meter(T0, 1).to_json() | {"format": 2})


def test_a_cluster_that_stopped_itself_is_metered_to_that_moment_once():
    def record(run, hourly, **rest):
        return RecordInputs(record=json.dumps({"run": run, "plan": {"cost": {"hourly": hourly}}, **rest}))

    resource, now = Record(Context(Path(), print, print)), datetime.now(timezone.utc)
    since = (now - timedelta(hours=100)).isoformat().replace("+00:00", "Z")
    up, stopped, started = record("a", 10), record("b", 1, since=since), record("c", 10, since=since)
    outputs = resource.create(up).model_copy(update={"meter": Meter(now - timedelta(hours=102), 10).to_json()})

    outputs = resource.update(up, outputs, stopped)
    assert outputs.meter["spent"] == 20
    assert resource.update(stopped, outputs, started).meter["spent"] == about(120)
