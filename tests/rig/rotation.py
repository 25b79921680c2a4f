"""Steps of `state rotate`, on any target."""

from contextlib import ExitStack

import pytest

from skyiac.deploy.clusters.connection import find, open_store
from skyiac.remote.transport import UnreachableError

NAME = "rotated"
_WAIT = "until [ -e ~/released ]; do sleep 0.2; done"
# As under `mpirun`, the job depends on a connection from the head to its worker, where they have a key for that.
_RUN = f"""
set -e
echo attempt
worker=$(echo "$SKYPILOT_NODE_IPS" | tail -n 1)
if [ $SKYPILOT_NODE_RANK = 0 ] && [ -e ~/.ssh/skyiac_cluster ]; then
  ssh $worker 'touch ~/started; {_WAIT}'
  ssh $worker true
else
  [ -e ~/.ssh/skyiac_cluster ] || touch ~/started
  {_WAIT}
fi
"""


def a_running_cluster_gets_new_keys(skyiac, target):
    count = min(target.most_nodes, 2)
    skyiac("up", skyiac.write("task.yaml", target.task(NAME, num_nodes=count, run=_RUN)), "-y", "-d")
    old = nodes_of(skyiac, NAME)
    old[-1].connect().run(["sh", "-c", 'until [ -e "$0/started" ]; do sleep 0.2; done', old[-1].home])
    before = _certificates(old)

    with ExitStack() as held:
        logins = [held.enter_context(node.connect().spawn(["cat"])) for node in old if _has_key(node)]
        assert skyiac.json("state", "rotate", "-y")["waiting"] == []
        for login in logins:
            login.stream.settimeout(30)
            assert login.stream.recv(1) == b""

    _assert_shut_out(old)
    new = nodes_of(skyiac, NAME)
    assert not before & _certificates(new)
    assert skyiac.changes("task.yaml") == []
    for node in new:
        node.connect().run(["touch", f"{node.home}/released"])
    assert skyiac("logs", NAME, 1).out.count("attempt") == count
    assert list(skyiac.jobs(NAME)) == [1]


def a_stopped_cluster_gets_new_keys_as_it_starts(skyiac):
    old = nodes_of(skyiac, NAME)
    before = _certificates(old)
    if "cannot be stopped" in skyiac("stop", NAME, "-y", code=None).err:
        return

    for _ in range(2):
        waiting = skyiac.json("state", "rotate", "-y")["waiting"]
    assert [(each["name"], each["is_off"]) for each in waiting] == [(NAME, True)]
    assert skyiac.clusters()[NAME]["status"] == "STOPPED"
    skyiac("start", NAME, "-y")

    new = nodes_of(skyiac, NAME)
    # Its address may be another now.
    _assert_shut_out(_with_key(node, before.address.get("private_key")) for node, before in zip(new, old, strict=True))
    assert not before & _certificates(new)
    assert skyiac.json("state", "rotate", "--resume")["waiting"] == []
    assert skyiac("exec", NAME, "--", "echo works").out.endswith("works\n")


def nodes_of(skyiac, name):
    return find(name, open_store(skyiac.cwd)).nodes


def _has_key(node):
    return bool(node.address.get("private_key"))


def _with_key(node, key):
    return type(node).from_json(node.to_json() | {"address": {**node.address, "private_key": key}})


def _assert_shut_out(nodes):
    for node in filter(_has_key, nodes):
        with pytest.raises(UnreachableError, match="refused the key"):
            node.connect().run(["true"])


def _certificates(nodes):
    """Each that a node presents or trusts. A single node has none."""
    files = [(node, f"{node.agent_dir}/{name}.pem") for node in nodes for name in ("identity", "trusted")]
    texts = [node.connect().run(["cat", path]).stdout for node, path in files if len(nodes) > 1]
    assert all(text.count(b"BEGIN CERTIFICATE") == 1 for text in texts)
    return set(texts)
