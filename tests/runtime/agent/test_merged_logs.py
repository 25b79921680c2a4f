import pytest

from skyiac.client.install import uninstall
from skyiac.errors import SkyiacError
from tests.support.agents import local_node, running_cluster


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("pair"), 2) as cluster:
        yield cluster


def read_until(pieces, *wanted):
    text = b""
    while not all(each in text for each in wanted):
        text += next(pieces)
    return text


def take_turns(cluster):
    """Each rank prints its next number once the head has the other's last."""
    gates = [cluster.gate() for _ in range(6)]
    turns = (f"[ $SKYPILOT_NODE_RANK = {n % 2} ] || {{ {gate.wait}; echo turn {n}; }}" for n, gate in enumerate(gates))
    job = cluster.submit("\n".join(turns), num_nodes=2)
    for number, gate in enumerate(gates):
        gate.open()
        cluster.until_printed(job, f"turn {number}")
    return cluster.ended(job).id


TURNS = [f"(rank {1 - number % 2}) turn {number}" for number in range(6)]


@pytest.mark.parametrize("phase", ["run", "setup"])
def test_partial_lines_and_bars_show_while_the_job_waits(pair, phase):
    gate = pair.gate()
    script = f"printf loading; printf '\\r50%%'; {gate.wait}; echo"
    pieces = pair.client.logs(pair.submit(**{"run": "true", phase: script}, num_nodes=2))
    prefixes = [b"(rank 0) ", b"(rank 1) "] if phase == "run" else [b"(setup, node 0) ", b"(setup, node 1) "]
    text = read_until(pieces, *(prefix + b"50%" for prefix in prefixes))
    gate.open()
    lines = (text + b"".join(pieces)).splitlines()
    assert sorted(lines) == [prefix + word for prefix in prefixes for word in (b"50%", b"loading")]


def test_a_partial_line_shows_while_another_rank_keeps_printing(pair):
    script = "if [ $SKYPILOT_NODE_RANK = 1 ]; then printf loading; sleep 600; fi; while echo busy; do sleep 0.01; done"
    job = pair.submit(script, num_nodes=2)
    text = read_until(pair.client.logs(job), b"loading\n(rank 0) busy\n")
    pair.client.wait(pair.client.cancel([job]))
    assert set(text.splitlines()) == {b"(rank 0) busy", b"(rank 1) loading"}


def test_a_finished_job_is_in_time_order_also_by_its_tail(pair):
    job = take_turns(pair)
    assert pair.log(job).splitlines() == TURNS
    assert pair.log(job, tail=2).splitlines() == TURNS[2:]


def test_a_workers_wrong_clock_does_not_change_the_order(tmp_path):
    with running_cluster(tmp_path, 2, own_clock=True) as cluster:
        uninstall(cluster.nodes)
        cluster.nodes[0] = local_node(tmp_path)
        cluster.jump_clock(-3600)
        cluster.install()
        assert cluster.log(take_turns(cluster)).splitlines() == TURNS


def test_following_a_log_fails_once_the_queue_is_replaced(tmp_path):
    with running_cluster(tmp_path) as cluster:
        pieces = cluster.client.logs(cluster.submit("echo old; sleep 600"))
        assert next(pieces) == b"old\n"
        uninstall(cluster.nodes)
        cluster.install()
        cluster.run("echo another job with the same id")
        with pytest.raises(SkyiacError, match="queue was replaced"):
            next(pieces)
