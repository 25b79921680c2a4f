"""Other projects' stacks in a directory backend, as checkpoints that the tests write."""

import gzip
import json

import pytest

from skyiac.errors import SkyiacError
from skyiac.labels import program_label
from skyiac.state.backend import Backend, Kind, StackId
from skyiac.state.context import OperationContext
from skyiac.state.programs.view import WithPrograms, labels_in_programs, refuse_if_in_program
from skyiac.state.store import Store
from skyiac.tokens import AGENT, CLUSTER, RECORD, SERVICE, VOLUME


@pytest.fixture
def store(tmp_path):
    return Store(Backend(f"file://{tmp_path}"), OperationContext())


def resource(token, name, parent=None):
    return {"urn": f"urn:pulumi:dev::lab::{token}::{name}", "type": token, "parent": parent and parent["urn"]}


def write(store, project, *resources, stack="dev", zipped=False, **envelope):
    content = json.dumps({"version": 3, "checkpoint": {"latest": {"resources": resources}}, **envelope}).encode()
    file = store.backend.directory / ".pulumi/stacks" / project / f"{stack}.json{'.gz' * zipped}"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(gzip.compress(content) if zipped else content)
    return file


def names(store, kind=Kind.CLUSTER):
    return [state.id.name for state in WithPrograms(store).read_all(kind)]


def test_each_component_has_only_its_own_resources(store):
    first, bucket = resource(CLUSTER, "a"), resource("aws:s3/bucket:Bucket", "logs")
    second = resource(CLUSTER, "b", first)
    write(store, "lab", first, second, bucket, resource(AGENT, "b-agent", second), resource(AGENT, "a-agent", first))

    found = {
        state.id.name: [each.name for each in state.resources] for state in WithPrograms(store).read_all(Kind.CLUSTER)
    }

    assert found == {"dev-a": ["a", "a-agent"], "dev-b": ["b", "b-agent"]}
    assert store.read_all(Kind.CLUSTER) == []
    assert b"logs" not in (store.backend.cache / "programs.json").read_bytes()


def test_an_ambiguous_name_gets_its_project_and_skyiacs_own_stack_keeps_its_name(store):
    write(store, "lab", resource(CLUSTER, "train"), resource(CLUSTER, "eval"), resource(CLUSTER, "my job"))
    write(store, "shop", resource(CLUSTER, "train"))
    write(store, "skyiac", stack="dev-eval")

    assert names(store) == ["dev-eval", "dev-my-job", "lab.dev-eval", "lab.dev-train", "shop.dev-train"]
    assert WithPrograms(store).read(StackId(Kind.CLUSTER, "dev-eval")).program is None
    refuse_if_in_program(store, StackId(Kind.CLUSTER, "dev-eval"))
    with pytest.raises(SkyiacError, match=r"name one of lab\.dev-train, shop\.dev-train"):
        refuse_if_in_program(store, StackId(Kind.CLUSTER, "dev-train"))


def test_changes_are_seen_in_any_form_that_the_engine_writes(store):
    file = write(store, "lab", resource(CLUSTER, "a"), version=4, features=["hooks"])
    write(store, "skyiac-demo", resource(VOLUME, "data"), zipped=True)
    write(store, "driven", resource(RECORD, "record"), resource(CLUSTER, "c"))
    assert (names(store), names(store, Kind.VOLUME)) == (["dev-a"], ["dev-data"])

    write(store, "lab", resource(CLUSTER, "b"))
    assert names(store) == ["dev-b"]
    file.unlink()
    assert names(store) == []


def test_the_labels_of_components_with_no_record_are_known(store):
    service = resource(SERVICE, "web")
    write(store, "lab", resource(VOLUME, "data"), service, resource(CLUSTER, "web-front", service))

    assert labels_in_programs(store, []) == {
        program_label("organization", "lab", "dev", each) for each in ("data", "web")
    }
    assert program_label("organization", "lab", "dev", "data") == "31760326a5ba"  # Running resources carry it.
