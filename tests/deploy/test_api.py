from concurrent.futures import ThreadPoolExecutor

import pytest

import skyiac as api
from tests.support.cli import local_task


@pytest.mark.full
def test_two_stacks_are_driven_at_once_with_their_own_config(skyiac, tmp_path):
    def drive(name):
        directory, events = skyiac.cwd / name, []
        skyiac.write(
            f"{name}/.skyiac.yaml", {"state": {"backend": "file://./state"}, "local": {"accelerators": {name: 2}}}
        )
        skyiac.write(f"{name}/t.yaml", local_task("twin", run="echo $WHO $CUDA_VISIBLE_DEVICES"))
        overrides = api.Overrides(gpus=f"{name}:2", envs={"WHO": name})
        assert {change.op for change in api.preview("t.yaml", overrides=overrides, directory=directory).changes} == {
            "create"
        }
        result = api.up("t.yaml", overrides=overrides, directory=directory, on_event=events.append)
        with api.connect("twin", directory=directory) as queue:
            log = b"".join(queue.logs(*result.jobs["twin"]))
        deleted = api.down("twin", directory=directory)
        return (
            log,
            [event.resource for event in events if event.kind == "done"],
            [stack.name for stack in deleted.stacks],
        )

    with ThreadPoolExecutor() as pool:
        first, second = pool.map(drive, ["H100", "L4"])

    assert first == (b"H100 0,1\n", ["twin-head", "twin-agent", "twin-job"], ["twin"])
    assert second[0] == b"L4 0,1\n"
    assert skyiac.node_directories() == []


def test_down_needs_a_name():
    with pytest.raises(api.SkyiacError, match="no cluster is named"):
        api.down()
