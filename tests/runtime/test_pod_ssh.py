import pytest

from skyiac.runtime.pod.ssh_client import parse, peer_address

PEERS = ["train-0.train.ml.svc", "train-1.train.ml.svc"]


@pytest.mark.parametrize(
    ("arguments", "host", "command"),
    [
        ("-x -o StrictHostKeyChecking=no -p22 root@train-1 orted -mca x", "train-1", "orted -mca x"),
        ("train-1 -l root -- ls -l", "train-1", "ls -l"),
        ("-2 -a -x -lroot train-1", "train-1", ""),
        ("--nonsense train-1", None, ""),
    ],
)
def test_the_command_lines_of_launchers_are_parsed(arguments, host, command):
    assert parse(arguments.split())[1:] == (host, command)


@pytest.mark.parametrize(
    "host", ["train-1", "train-1.train", "train-1.train.ml.svc", "train-1.train.ml.svc.cluster.local"]
)
def test_a_peer_is_found_by_any_of_its_names(host):
    assert peer_address(host, PEERS) == PEERS[1]


@pytest.mark.parametrize("host", ["train", "train-10", "train-1.example.org"])
def test_any_other_name_is_not_a_peer(host):
    assert peer_address(host, PEERS) is None
