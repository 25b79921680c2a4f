"""Each stored format opens whole, and one that a newer skyiac wrote is refused."""

import json
import shutil
from dataclasses import asdict
from pkgutil import resolve_name

import pulumi
import pytest

from skyiac.cli.main import run
from skyiac.client.status_report import StatusReport
from skyiac.compiler.plan import parse_plan
from skyiac.components.program import PlacementLock
from skyiac.deploy.clusters.connection import cached_connection, open_store
from skyiac.deploy.costs.spend import all_spend
from skyiac.deploy.saved_plans import saved_plan
from skyiac.deploy.saved_plans.saved_plan import Keys, read_plan
from skyiac.errors import SkyiacError
from skyiac.meter import Meter
from skyiac.provider.registry import resource_type
from skyiac.state.backend import Backend, Kind, StackId
from skyiac.state.context import OperationContext
from skyiac.state.store import Store
from skyiac.tokens import RECORD
from tests.formats.stored import RELEASES, lost, resources_of

TRAIN, SCRATCH = StackId(Kind.CLUSTER, "train"), StackId(Kind.VOLUME, "scratch")
LAYOUTS = {
    "gcp": "gcp.compile.layout:ClusterLayout",
    "gcp-volume": "gcp.compile.layout:VolumeLayout",
    "kubernetes": "kubernetes.compile.sections:Workload",
    "kubernetes-volume": "kubernetes.compile.sections:Storage",
    "nebius": "nebius.compile.layout:ClusterLayout",
    "nebius-volume": "nebius.compile.layout:FilesystemLayout",
    "runpod": "runpod.compile.layout:PodLayout",
    "runpod-volume": "runpod.compile.layout:VolumeLayout",
    "ssh": "ssh.compile.layout:PoolNodes",
    "ssh-volume": "ssh.compile.layout:PoolDirectory",
}


def read(path):
    return json.loads(path.read_bytes())


@pytest.mark.parametrize("stack", [TRAIN, SCRATCH], ids=str)
def test_a_stack_with_its_record_plan_meter_and_secrets(skyiac, release, stack):
    shutil.copytree(release / "home", skyiac.home)
    state = open_store(skyiac.cwd).reveal(stack)

    record, meter = json.loads(state.inputs_of(RECORD)["record"]), state.outputs_of(RECORD)["meter"]
    assert lost(record, state.record.to_json()) == []
    assert lost(record["plan"], state.plan.to_json()) == []
    assert lost(meter, Meter.from_json(meter).to_json()) == []
    assert state.is_complete
    for stored in (each.to_json() for each in state.resources if each.type.startswith("skyiac:") and each.is_custom):
        resource = resource_type(stored["type"])
        stored["outputs"].pop("format")
        for part in ("inputs", "outputs"):
            opened = getattr(resource, part).model_validate(stored[part]).model_dump(mode="json")
            assert lost(stored[part], opened, f"{stored['type']} {part}") == []


@pytest.mark.filterwarnings("ignore:gcp.*has been deprecated")  # Importing Google's SDK says so of its own parts.
@pytest.mark.parametrize(
    "file", [file for release in RELEASES for file in sorted(release.glob("plans/*"))], ids=lambda file: file.stem
)
def test_a_targets_plan_which_still_declares_the_resources_that_it_did(file):
    stored = read(file)
    plan = parse_plan(stored["plan"])
    layout = resolve_name(f"skyiac.targets.{LAYOUTS[file.stem]}").model_validate(plan.infrastructure)
    volume = parse_plan(read(file.with_stem(f"{plan.placement.cloud}-volume"))["plan"])

    assert lost(stored["plan"], plan.to_json()) == []
    assert lost(plan.infrastructure, layout.to_json()) == []
    assert set(stored["resources"]) <= set(resources_of(plan, volume))


def test_a_saved_plan(release, monkeypatch):
    stored = read(path := release / "work" / "plan.json")
    monkeypatch.setattr(saved_plan, "VERSION", stored["skyiac_version"])

    file = read_plan(path, "plan.json")

    file.check_signature(Keys((release / "home" / "passphrase").read_text(), file.plan.id))
    assert lost(stored | {"checksum": ""}, file.plan.model_dump(mode="json")) == []


def test_the_placement_lock(release, monkeypatch):
    monkeypatch.setattr(pulumi, "get_stack", lambda: "dev")
    stored = read(release / "skyiac.lock")["stacks"]["dev"]["train"]
    assert lost(stored, PlacementLock(release).get("train").to_json()) == []


def test_the_cached_connection(release):
    store = Store(Backend(f"file://{release}/home/state"), OperationContext())
    (file,) = release.glob("home/backends/*/connections/cluster-train.json")
    store.connection_file(TRAIN).parent.mkdir(parents=True)
    shutil.copy(file, store.connection_file(TRAIN))

    found = cached_connection(store, store.last_seen(TRAIN))

    # The incarnation only tells the engine that a node is a new one.
    assert set(lost(read(file)["nodes"], [node.to_json() for node in found.nodes])) <= {"[].incarnation"}


def test_the_ledger_the_marks_and_the_list_of_backends(release, monkeypatch):
    monkeypatch.setenv("SKYIAC_HOME", str(release / "home"))
    (note,), (mark,) = release.glob("home/state/.skyiac/spend/*"), release.glob("home/marks/finished-*")

    (ended,) = all_spend(Store(Backend.private(), OperationContext()), [])

    assert lost(read(note), asdict(ended)) == [".format"]
    assert (StatusReport.parse(mark.read_text()).state, StatusReport.parse(mark.read_text()).jobs) == (
        "down",
        {1: "SUCCEEDED"},
    )
    assert Backend.used_here() == [Backend("file:///srv/user/home/state")]


@pytest.mark.parametrize(
    ("file", "version", "command"),
    [
        ("home/state/.pulumi/stacks/skyiac/train.json", r"\"format\": 1", "status"),
        ("home/state/.pulumi/stacks/skyiac/train.json", r"\"version\": 1", "down train -y"),
        ("home/state/.pulumi/stacks/skyiac/train.json", '"format": 1,\n' + " " * 28, "cost"),
        ("home/state/.pulumi/stacks/skyiac/train.json", '"format": 1,\n' + " " * 24 + '"machine"', "preview infra"),
        ("home/state/.skyiac/spend/*", '"format": 1', "cost"),
        ("work/plan.json", '"skyiac_plan": 1', "up --plan plan.json -y"),
    ],
    ids=["record", "plan", "meter", "outputs", "ledger", "saved plan"],
)
def test_what_a_newer_skyiac_wrote_is_refused_and_left_as_it_is(
    upgraded, tmp_path, monkeypatch, capsys, file, version, command
):
    monkeypatch.chdir(upgraded.cwd)
    (path,) = tmp_path.glob(file)
    path.write_text(newer := path.read_text().replace(version, version.replace("1", "99")))

    assert run(command.split()) == 1

    error = capsys.readouterr().err
    assert "newer skyiac" in error
    assert "upgrade skyiac" in error
    assert path.read_text() == newer


def test_a_newer_placement_lock_is_refused(release, tmp_path):
    (tmp_path / "skyiac.lock").write_text(json.dumps(read(release / "skyiac.lock") | {"format": 99}))
    with pytest.raises(SkyiacError, match="newer skyiac"):
        PlacementLock(tmp_path).get("train")
