import pytest

from tests.rig.hosts.lab import IMAGE


@pytest.mark.full
def test_callbacks_and_hooks_run_in_the_container(pool, only_host, skyiac):
    only_host.load_image()
    pool.write_pool(user="tester", hosts=[only_host])
    task = {
        "resources": {"infra": "ssh/lab", "image_id": f"docker:{IMAGE}"},
        "envs": {"A": "a"},
        "run": "true",
        "event_callback": "[ -e /.dockerenv ] && echo $A$JOB_STATUS >/tmp/last",
        "config": {"hooks": [{"run": "until grep SUCC /tmp/last; do sleep 0.1; done; false", "timeout": 30}]},
    }
    skyiac("up", skyiac.write("boxed.yaml", task), "-y")
    assert "exited with code 1; its log ends with: aSUCCEEDED" in skyiac("down", "boxed", "-y").err
