import json
from dataclasses import replace

import pytest

from skyiac.engine.checkpoints import Checkpoint, Checkpoints
from skyiac.engine.deployment import Deployment, Resource, UnknownFormatError
from skyiac.errors import SkyiacError
from tests.formats.stored import RELEASES

URN = "urn:pulumi:train::skyiac::lab:index:Team$lab:index:Disk::data::1"


@pytest.mark.parametrize("file", sorted(RELEASES[0].glob("home/state/.pulumi/stacks/*/*.json")), ids=lambda f: f.stem)
def test_what_the_engine_wrote_is_written_back_whole(file):
    checkpoint = Checkpoint.parse(file.read_bytes(), file.stem)

    assert checkpoint.stack == file.stem
    assert checkpoint.deployment.to_json()["deployment"] == json.loads(file.read_bytes())["checkpoint"]["latest"]
    assert Checkpoint.parse(checkpoint.to_bytes(), file.stem) == checkpoint


def test_an_edit_keeps_the_keys_version_and_features_that_it_does_not_know_of():
    def exported(**resource):
        resource |= {"urn": URN, "type": "lab:index:Disk", "custom": True, "taint": True, "later": {"a": []}}
        pending = [{"type": "updating", "resource": resource, "since": 0}]
        deployment = {"metadata": {}, "resources": [resource], "pending_operations": pending}
        return {"version": 4, "features": ["taint"], "deployment": deployment}

    deployment = Deployment.from_json(exported(), "train")
    edited = replace(deployment.resources[0], retain_on_delete=True)
    deployment = replace(deployment, resources=(edited,), pending=(replace(deployment.pending[0], resource=edited),))

    assert edited.name == "data::1"
    assert deployment.to_json() == exported(retainOnDelete=True)


def test_a_resource_that_was_replaced_is_not_found():
    old, new = Resource(URN, "lab:index:Disk", "old", is_replaced=True), Resource(URN, "lab:index:Disk", "new")
    assert Deployment((old, new)).find("lab:index:Disk") == new


@pytest.mark.parametrize(
    ("envelope", "what"),
    [
        ({"version": 5}, "format version 5"),
        ({"version": 2}, "format version 2"),
        ({"version": 4, "features": ["taint", "views"]}, "the feature views,"),
    ],
)
def test_an_unknown_format_is_refused_whatever_it_holds(envelope, what):
    with pytest.raises(UnknownFormatError, match=what):
        Deployment.from_json(envelope, "train")
    with pytest.raises(UnknownFormatError, match=what):
        Checkpoint.parse(json.dumps(envelope).encode(), "train")


@pytest.mark.parametrize(
    "content", [b"", b"[]", b'{"version": 3}', b'{"checkpoint": 1}', b'{"checkpoint": {"latest": {"resources": [{}]}}}']
)
def test_what_is_no_checkpoint_is_damaged(content):
    assert Checkpoint.parse(content, "train") is None


@pytest.mark.parametrize(("version", "hint"), [(0, "pulumi state upgrade"), (2, "upgrade skyiac")])
def test_a_backend_with_another_layout_is_refused(tmp_path, version, hint):
    (tmp_path / "meta.yaml").write_text(f"version: {version}\n")
    with pytest.raises(SkyiacError, match=rf"(?s)layout version {version}.*{hint}"):
        Checkpoints(tmp_path, "skyiac").require_known_layout()
