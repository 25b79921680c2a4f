"""A job group of a server and a client that finds it by name, on any target."""

import yaml

from tests.support.controller import await_idle_exit, controller_log, with_controller
from tests.support.waiting import eventually

GROUP, FILE = "rl", "group.yaml"
SERVER, CLIENT = "rl.server", "rl.client"

# Members may share a host with each other and with other tests, so the port is outside the ephemeral range.
_SERVE = """
import os, socket
with socket.create_server((os.environ["SKYPILOT_NODE_IPS"], 18731)) as listener:
    while True:
        with listener.accept()[0] as peer:
            peer.sendall(os.environ["SKYPILOT_JOBGROUP_NAME"].encode())
"""
_ASK = """
import os, socket, sys, time
socket.gethostbyname("server-0.rl"), socket.gethostbyname("client-0.rl")  # They resolve from the start.
addresses = set()
while len(addresses) < int(sys.argv[1]):
    try:
        with socket.create_connection(("server-0." + os.environ["SKYPILOT_JOBGROUP_NAME"], 18731), 2) as server:
            if (answer := server.recv(100).decode()) and server.getpeername() not in addresses:
                addresses.add(server.getpeername())
                print("the server of", answer, len(addresses), flush=True)
    except OSError:
        pass
    time.sleep(0.1)
"""


def write_group(skyiac, target, *, server=None, client=None, addresses=1, **header):
    """The client ends once it has reached the server at that many `addresses`. The server never ends by itself."""
    documents = [
        {"name": GROUP, "execution": "parallel", "primary_tasks": ["client"], **header},
        target.task("server", run=f"python3 - <<'END'{_SERVE}END") | (server or {}),
        target.task("client", run=f"python3 - {addresses} <<'END'{_ASK}END") | (client or {}),
    ]
    return skyiac.write(FILE, yaml.safe_dump_all(documents, sort_keys=False))


def outcomes(skyiac):
    return {job["cluster"]: job["status"] for job in skyiac.json("jobs")}


def a_detached_group_finds_its_peers_and_ends_with_its_primary(skyiac, target):
    write_group(skyiac, target, termination_delay="1s")

    assert "started a controller" in with_controller(skyiac, interval=1)("up", FILE, "-y", "-d").err
    await_idle_exit(skyiac)

    eventually(lambda: not target.leftovers())
    assert outcomes(skyiac) == {CLIENT: "SUCCEEDED", SERVER: "CANCELLED"}, controller_log(skyiac)
    assert skyiac("logs", CLIENT, 1).out.endswith("the server of rl 1\n")
    assert "Job group rl SUCCEEDED" in skyiac("up", FILE).err  # With nothing to do, nothing is asked.
