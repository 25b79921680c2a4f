"""Hooks on a VM, whose agent is a systemd service."""

import pytest


@pytest.mark.full
def test_each_end_of_a_vm_runs_the_hooks_of_its_own_event(skyiac, project):
    def seen():
        return skyiac("exec", "train", "--", "cat ~/seen").out.split()

    hooks = [{"run": "echo $SKYPILOT_HOOK_EVENT >>seen; sync"}, {"run": "xargs <seen; false", "events": ["down"]}]
    task = {"name": "train", "resources": {"infra": "gcp/us-central1"}, "config": {"hooks": hooks}}
    skyiac("up", skyiac.write("task.yaml", task), "-y")
    skyiac("stop", "train", "-y")
    skyiac("start", "train", "-y")
    assert seen() == ["stop"]

    project.guest(project.path_of("train")).shut_down()
    skyiac("up", "task.yaml", "-y")
    assert seen() == ["stop", "preemption"]
    assert "its log ends with: stop preemption down" in skyiac("down", "train", "-y").err
