import pytest

from tests.support.waiting import eventually


@pytest.mark.full
def test_an_evicted_pod_runs_its_hooks(user, kube):
    hooks = [{"run": "echo $SKYPILOT_HOOK_EVENT >>/skyiac/state/seen; xargs </skyiac/state/seen; false"}]
    user("up", user.write("t.yaml", {"name": "t", "config": {"hooks": hooks}}), "-y")
    kube.kubectl("delete", "pod", "t-0")
    eventually(lambda: user("exec", "t", "--", "true", code=None).code == 0, timeout=120)
    assert "its log ends with: preemption down" in user("down", "t", "-y").err
