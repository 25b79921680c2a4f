"""Each operation of `Stack`, on the oldest and the newest engine."""

import json
import os
import socket
import subprocess
from dataclasses import replace
from datetime import datetime, timezone

import pulumi
import pytest

from skyiac.components.resources import PluginResource
from skyiac.engine.attribution import Attribution
from skyiac.engine.checkpoints import Checkpoint
from skyiac.engine.deployment import Deployment
from skyiac.engine.events import Step
from skyiac.engine.failures import LockedError
from skyiac.errors import SkyiacError

NO_PROCESS = 2**22 + 42
KEY = "skyiac:vm:Key"


def keys(*names):
    def program():
        for name in names:
            PluginResource(KEY, name, {}, (), pulumi.ResourceOptions())
        pulumi.export("token", pulumi.Output.secret("hush-hush"))

    return program


def changes(events):
    steps = (each for each in events if isinstance(each, Step) and each.type == KEY and each.phase == "started")
    return sorted((step.change, step.name) for step in steps if step.change)


def on_disk(stack):
    return Checkpoint.parse(stack.workspace.checkpoints.file(stack.name).read_bytes(), stack.name).deployment


def code_of(operation, *arguments, **options):
    with pytest.raises(SkyiacError) as raised:
        operation(*arguments, **options)
    return raised.value.code


def test_a_plan_from_a_scratch_stack_is_applied_and_binds_the_engine(stack):
    previewed, applied, refreshed = [], [], []
    with stack.scratch() as scratch:
        result = scratch.preview(keys("a", "b"), previewed.append)
    assert stack.workspace.checkpoints.names() == []

    stack = replace(stack, encryption=result.encryption)
    stack.create()
    stack.up(keys("a", "b"), applied.append, plan=result.plan)
    assert changes(previewed) == changes(applied) == [("create", "a"), ("create", "b")]
    assert on_disk(stack).encryption == result.encryption
    assert b"hush-hush" not in stack.workspace.checkpoints.file("train").read_bytes()
    assert stack.export(show_secrets=True).outputs == {"token": "hush-hush"}

    before = on_disk(stack)
    stack.preview_refresh(lambda: None, refreshed.append)
    assert {each.name for each in refreshed if isinstance(each, Step) and each.is_refresh} >= {"a", "b"}
    assert on_disk(stack) == before

    assert code_of(stack.up, keys("a", "b", "c"), applied.append, plan=result.plan) == "plan-violated"
    assert "c" not in [each.name for each in on_disk(stack).resources]


def test_an_update_has_a_message_and_on_a_current_engine_an_author(stack, monkeypatch):
    monkeypatch.setenv("GITLAB_CI", "true")
    monkeypatch.setenv("CI_COMMIT_MESSAGE", "the commit's own")
    stack.create()
    replace(stack, attribute=lambda: Attribution("skyiac up by ann", "ann", "abc")).up(keys("a"), lambda _: None)

    with stack.workspace.project_directory() as directory:
        command = stack.workspace.command(["stack", "history", "--stack", stack.name, "--json"])
        (update,) = json.loads(subprocess.check_output(command, cwd=directory, env=stack.workspace.environment()))
    metadata = update["environment"]
    assert update["message"] == "skyiac up by ann"
    if "3.125" not in metadata["pulumi.version"]:
        assert (metadata["git.author"], metadata["git.head"]) == ("ann", "abc")


def test_targets_limit_an_operation_and_a_whole_destroy_removes_the_stack(stack):
    stack.create()
    stack.up(keys("a", "b"), lambda _: None)
    stack = replace(stack, encryption=on_disk(stack).encryption)
    guessing = replace(stack, workspace=replace(stack.workspace, passphrase="a guess"))
    assert code_of(guessing.export, show_secrets=True) == "wrong-passphrase"
    assert guessing.export().resources == on_disk(stack).resources

    events, first = [], next(each.urn for each in on_disk(stack).resources if each.name == "a")
    stack.refresh(targets=[first])
    stack.destroy(events.append, targets=[first])
    assert changes(events) == [("delete", "a")]

    stack.destroy(events.append)
    assert changes(events) == [("delete", "a"), ("delete", "b")]
    assert stack.export() is None


def test_a_stack_is_imported_listed_renamed_and_removed(stack):
    stack.create()
    stack.require_unlocked()
    listed = stack.workspace.list_stacks()
    stack.import_(Deployment.of_outputs("skyiac", "train", {"notes": {"a": "b"}}))
    assert list(listed) == ["train"]
    assert stack.workspace.list_stacks() != listed

    stack.rename("eval")
    renamed = replace(stack, name="eval")
    assert stack.workspace.checkpoints.names() == ["eval"]
    assert renamed.export().outputs == on_disk(renamed).outputs == {"notes": {"a": "b"}}

    renamed.remove()
    assert stack.workspace.checkpoints.names() == []


def test_a_lock_is_reported_until_it_is_cancelled(stack, backend):
    stack.create()
    lock = backend / ".pulumi/locks/organization/skyiac/train/a.json"
    lock.parent.mkdir(parents=True)
    lock.write_text(json.dumps({"pid": 7, "username": "ann", "hostname": "far", "timestamp": "2030-01-02T03:04:05Z"}))

    with pytest.raises(LockedError, match=r"ann@far \(pid 7\) since 2030-01-02T03:04:05Z"):
        stack.require_unlocked()
    stack.cancel()
    assert not lock.exists()


def test_an_empty_lock_is_removed_and_a_live_one_beside_it_stays(stack, backend):
    stack.create()
    folder = backend / ".pulumi/locks/organization/skyiac/train"
    folder.mkdir(parents=True)
    live = {
        "pid": os.getpid(),
        "username": "ann",
        "hostname": socket.gethostname(),
        "timestamp": datetime.now(timezone.utc).isoformat(),
    }
    (folder / "a.json").write_text("")
    (folder / "b.json").write_text(json.dumps(live))
    with pytest.raises(LockedError) as raised:
        replace(stack, secrets=[str(os.getpid())[:2]]).remove()
    assert [(each.user, each.pid) for each in raised.value.locks] == [("ann", os.getpid())]
    assert os.listdir(folder) == ["b.json"]

    (folder / "b.json").write_text(json.dumps(live | {"pid": NO_PROCESS}))
    stack.started.add(NO_PROCESS)
    stack.remove()
    assert not list(backend.glob(".pulumi/stacks/*/*.json"))


def test_the_engine_itself_refuses_a_checkpoint_that_is_too_new_for_it(stack):
    stack.create()
    file = stack.workspace.checkpoints.file("train")
    file.write_text(newer := json.dumps(json.loads(file.read_text()) | {"version": 4, "features": ["time-travel"]}))

    assert code_of(stack.remove) == "unsupported-engine"
    assert file.read_text() == newer
