import asyncio
import errno
import socket

import pytest

from skyiac.runtime.pod import ssh_client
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
    assert peer_address(host, PEERS, []) == PEERS[1]


@pytest.mark.parametrize("host", ["train", "train-10", "train-1.example.org"])
def test_any_other_name_is_not_a_peer(host):
    assert peer_address(host, PEERS, []) is None


def test_an_address_from_the_head_is_a_peer_before_dns_knows_it():
    assert peer_address("10.244.0.6", PEERS, ["10.244.0.3", "10.244.0.6"]) == "10.244.0.6"


def test_a_pod_that_has_just_restarted_is_waited_for(monkeypatch):
    failures = [
        socket.gaierror(socket.EAI_AGAIN, "its name is not there yet"),
        OSError(errno.EHOSTUNREACH, "its name has the old address"),
        ConnectionRefusedError("its server is not up yet"),
    ]

    async def open_connection(*_, **__):
        if failures:
            raise failures.pop(0)
        return "reader", "writer"

    monkeypatch.setattr(asyncio, "open_connection", open_connection)
    monkeypatch.setattr(ssh_client.remote_exec, "tls", lambda *_: None)
    monkeypatch.setattr(ssh_client.remote_exec, "Link", lambda *ends: ends)

    assert asyncio.run(ssh_client._connect(PEERS[1])) == ("reader", "writer")
