"""Clients that misbehave, and links that drop."""

import socket
from contextlib import suppress

import pytest

from skyiac import Client, JobSpec
from skyiac.remote.node import Node
from skyiac.runtime import wire
from skyiac.runtime.channel import Channel
from skyiac.runtime.loop import Loop
from skyiac.targets.local.transport import LocalTransport


def dial(cluster):
    stream = wire.dial(f"{cluster.nodes[0].agent_dir}/agent.sock")
    stream.settimeout(30)
    return stream


def framed(text):
    return wire.HEADER.pack(len(text), 0) + text


@pytest.mark.parametrize(
    "data",
    [
        b"GET / HTTP/1.1\r\n\r\n",
        wire.HEADER.pack(wire.MAX_MESSAGE, 1),
        framed(b"{"),
        framed(b"[]"),
        framed(b"\xff"),
        framed(b"[" * 100_000),
        wire.encode({"protocol": wire.PROTOCOL, "op": "info"}) * 2,
    ],
    ids=["foreign", "oversized", "cut", "no object", "no text", "deep", "does not wait for replies"],
)
def test_a_client_that_breaks_the_protocol_is_dropped(cluster, data):
    agent = cluster.pid("agent")
    with dial(cluster) as stream, suppress(ConnectionResetError):
        stream.sendall(data)
        assert stream.recv(1) == b""
    assert cluster.client.info().pid == agent


@pytest.mark.parametrize(
    ("request_", "code"),
    [
        ({"protocol": wire.PROTOCOL + 1, "op": "info"}, "agent-mismatch"),
        ({"op": ["info"]}, "agent-mismatch"),
        ({"op": "submit", "key": "a", "specs": [{"user": "ada", "from_the_future": 1}]}, "agent-mismatch"),
        ({"op": "submit"}, "invalid-request"),
        ({"op": "submit", "key": "b", "specs": [7]}, "invalid-request"),
        ({"op": "wait", "ids": [], "timeout": "soon"}, "invalid-request"),
    ],
)
def test_a_malformed_request_is_refused(cluster, request_, code):
    with dial(cluster) as stream:
        stream.sendall(wire.encode({"protocol": wire.PROTOCOL, **request_}))
        assert wire.receive(stream)[0]["error"]["code"] == code


def test_stalled_clients_block_no_others(cluster):
    job = cluster.run("head -c 3000000 /dev/zero")
    with dial(cluster) as half_said, dial(cluster) as not_reading:
        half_said.sendall(wire.encode({"op": "info"})[:-1])
        not_reading.sendall(wire.encode({"protocol": wire.PROTOCOL, "op": "logs", "id": job.id, "offsets": {}}))
        assert cluster.run().status == "SUCCEEDED"


@pytest.mark.parametrize("stall", ["sending", "reading"])
def test_a_peer_that_stalls_is_dropped_in_time(stall):
    loop, (ours, theirs) = Loop(), socket.socketpair()
    channel = Channel(loop, ours, pytest.fail, loop.stop, stall_timeout=0.01)
    theirs.sendall(b"\0\0") if stall == "sending" else channel.send({}, bytes(8 << 20))
    with theirs:
        loop.run()
    assert channel.closed


class Remote(LocalTransport):
    """Shares no files with its node, and has a login script that talks."""

    def __init__(self):
        self.spawned = []

    def local_path(self, path):
        return None

    def spawn(self, argv):
        self.spawned.append(super().spawn(["sh", "-c", 'echo "Welcome!"; exec "$@"', "sh", *argv]))
        return self.spawned[-1]


def test_logs_resume_over_a_link_that_keeps_dropping_with_no_line_lost_or_repeated(cluster, monkeypatch):
    transport = Remote()
    monkeypatch.setattr(Node, "connect", lambda _: transport)
    gates = [cluster.gate() for _ in range(3)]
    run = "; ".join(f"seq {part}00000 {part}99999; {gate.wait}" for part, gate in enumerate(gates, 1))
    text = b""
    with Client(cluster.nodes[0]) as client:
        for piece in client.logs(client.submit(JobSpec(run))):
            text += piece
            if text.endswith(b"%d99999\n" % (4 - len(gates))):
                transport.spawned[-1].stream.shutdown(socket.SHUT_RDWR)
                gates.pop(0).open()
    assert text.split() == [b"%d" % number for number in range(100_000, 400_000)]
    assert len(transport.spawned) == 4
