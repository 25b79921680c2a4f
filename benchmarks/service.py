"""A service's front beside Caddy by hand and SkyPilot's balancer. docs/benchmarks/service.md has the method."""

import http.client
import json
import os
import re
import shutil
import signal
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import count

import requests

from benchmarks import peers
from benchmarks.figures import Figure
from benchmarks.user import offline_user
from skyiac.client import binaries
from skyiac.client.service import identities
from skyiac.client.service.messages import Probe, Route
from skyiac.runtime.binaries import CADDY
from tests.support.proxies import Front, Gateway, Proxy, Replica, free_port
from tests.support.waiting import eventually

ROUNDS, SECONDS, CONNECTIONS = 11, 2, 32
TOKENS, DEATHS = 1000, 5
TOKEN = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFG"
HEADERS = {"Authorization": f"Bearer {TOKEN}"}
SCRIPTS = {"GET": "", "POST of 1 kB": 'wrk.method = "POST"\nwrk.body = string.rep("x", 1000)\n'}
BY_HAND = """\
http://:{port} {{
    @stranger not header Authorization "Bearer {token}"
    respond @stranger 401
    reverse_proxy {servers} {{
        lb_policy least_conn
    }}
}}
"""


def measure(scratch):
    if not shutil.which("wrk"):
        sys.exit("this needs wrk: apt-get install wrk")
    caddy, skypilot = binaries.find(CADDY), peers.skypilot()
    os.environ["PATH"] += os.pathsep + os.path.dirname(caddy)
    with offline_user(scratch) as user:
        bench = Bench(user, caddy)
        yield from _throughput(bench, skypilot)
        yield from _token_delay(bench)
        yield from _deaths(bench)


class Bench:
    """Starts processes in the user's home, which end with it."""

    def __init__(self, user, caddy):
        self.user = user
        self._caddy = caddy
        self._identities = identities.make()
        self._numbers = count()

    def start(self, *argv):
        silent = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        subprocess.Popen(argv, cwd=self.user.home, env=self.user.env, start_new_session=True, **silent)

    def caddy(self, sites):
        name = f"Caddyfile.{next(self._numbers)}"
        self.user.write({name: f"{{\nadmin off\n}}\n{sites}"})
        self.start(self._caddy, "run", "--adapter=caddyfile", f"--config={name}")

    def gateway(self, port):
        return Gateway(self.user.home / str(next(self._numbers)), port, self._identities[1])

    def front(self, ports, *, has_gateways, **config):
        node = Proxy(self.user.home / str(next(self._numbers)), "service-front").node
        front = Front(node, token=TOKEN, identity=self._identities[0] if has_gateways else None, **config)
        probe = Probe("/ready")
        front.serve(*(Route(port, f"127.0.0.1:{port}", probe, has_gateway=has_gateways) for port in ports))
        return front


def _throughput(bench, skypilot):
    *servers, controller, by_hand, balancer = (free_port() for _ in range(5))
    replicas = json.dumps({"replica_info": {f"http://127.0.0.1:{port}": {} for port in servers}})
    sites = "".join(f'http://:{port} {{\nrespond "{"x" * 200}"\n}}\n' for port in servers)
    bench.caddy(f"{sites}http://:{controller} {{\nheader Content-Type application/json\nrespond `{replicas}`\n}}\n")
    bench.caddy(BY_HAND.format(port=by_hand, token=TOKEN, servers=" ".join(f"127.0.0.1:{port}" for port in servers)))
    options = f"--controller-addr=http://127.0.0.1:{controller}", f"--load-balancer-port={balancer}"
    bench.start(skypilot / "bin/python", "-m", "sky.serve.load_balancer", *options)
    ports = {
        "front": bench.front(servers, has_gateways=False).config.port,
        "by hand": by_hand,
        "gateways": bench.front([bench.gateway(port).port for port in servers], has_gateways=True).config.port,
        "SkyPilot": balancer,
    }
    for port in ports.values():
        eventually(lambda: _answers(port))  # noqa: B023

    for kind, script in SCRIPTS.items():
        bench.user.write({"wrk.lua": script})
        rates = _rates(bench, {name: ports[name] for name in ("front", "by hand")}, ROUNDS)
        yield _ratio(f"{kind}: front / Caddy by hand", rates["front"], rates["by hand"], at_least=0.9)
    rates = _rates(bench, {name: ports[name] for name in ("gateways", "front")}, 3)
    yield _ratio("POST of 1 kB: with gateways / without", rates["gateways"], rates["front"])
    rates = _rates(bench, {name: ports[name] for name in ("front", "SkyPilot")}, 3)
    yield _ratio("POST of 1 kB: front / SkyPilot's balancer", rates["front"], rates["SkyPilot"])


def _answers(port):
    with suppress(requests.RequestException):  # SkyPilot never answers a request that waited for its first replica.
        return requests.get(f"http://127.0.0.1:{port}", headers=HEADERS, timeout=2).ok


def _rates(bench, ports, rounds):
    """Each contender's requests a second in each round. The order alternates, and a first round is not counted."""
    rates = {name: [] for name in ports}
    for number in range(rounds + 1):
        for name in list(ports)[:: 1 if number % 2 else -1]:
            load = (
                f"--threads=1 --connections={CONNECTIONS} --duration={SECONDS}s --timeout=30s --script=wrk.lua".split()
            )
            wrk = ["wrk", *load, f"--header=Authorization: Bearer {TOKEN}", f"http://127.0.0.1:{ports[name]}/"]
            output = subprocess.check_output(wrk, cwd=bench.user.home, text=True)
            if "Non-2xx" in output or "Socket errors" in output:
                sys.exit(f"{name} failed requests:\n{output}")
            rates[name].append(float(re.search(r"Requests/sec:\s*(\S+)", output)[1]))
            eventually(lambda: _answers(ports[name]))  # noqa: B023 - It has then finished what wrk left behind.
    return {name: each[1:] for name, each in rates.items()}


def _ratio(name, ours, theirs, at_least=None):
    ratios = [one / other for one, other in zip(ours, theirs, strict=True)]
    basis = f"{statistics.median(ours):,.0f} / {statistics.median(theirs):,.0f} a second"
    return Figure(
        name, statistics.median(ratios), f"{basis}; {min(ratios):.2f} to {max(ratios):.2f}", at_least=at_least
    )


def _token_delay(bench):
    """One thread writes each token on the server's socket, and reads it on the client's."""
    replica = Replica(1)
    front = bench.front([bench.gateway(replica.port).port], has_gateways=True)
    delays, token = [], b'data: {"text": "token"}\n'
    with closing(http.client.HTTPConnection("127.0.0.1", front.config.port, timeout=30)) as client:
        client.request("POST", "/stream", "prompt", HEADERS)
        response = client.getresponse()
        response.readline()
        for _ in range(TOKENS):
            time.sleep(0.01)
            began = time.perf_counter()
            replica.requests[0].connection.sendall(b"%x\r\n%s\r\n" % (len(token), token))
            if response.readline() != token:
                sys.exit("a token did not arrive")
            delays.append((time.perf_counter() - began) * 1000)
    basis = f"median {statistics.median(delays):.2f}, most {max(delays):.2f}"
    yield Figure("a token's delay in ms: 99th percentile", statistics.quantiles(delays, n=100)[-1], basis, at_most=5)


def _deaths(bench):
    replicas = victim, _ = Replica(1), Replica(2)
    gateways = [bench.gateway(each.port) for each in replicas]
    front = bench.front([each.port for each in gateways], has_gateways=True, balancing="round_robin")

    def signal_gateway(number):
        os.killpg(gateways[0].process.pid, number)

    def after(death, revival):
        """For each request in the 3 s after `death`: when it was sent, and its response, however late."""
        eventually(lambda: front.post(headers=HEADERS).text == "1")
        death()
        began, sent = time.monotonic(), []
        with ThreadPoolExecutor(300) as threads:
            while (now := time.monotonic() - began) < 3:
                sent.append((now, threads.submit(front.post, headers=HEADERS)))
                time.sleep(0.01)
            revival()
        return [(at, future.result()) for at, future in sent]

    # A request that went to the silent replica is answered by it afterwards. The last few are sent as it returns.
    silences = [
        after(lambda: signal_gateway(signal.SIGSTOP), lambda: signal_gateway(signal.SIGCONT)) for _ in range(DEATHS)
    ]
    last = [max(at for at, response in each if response.text != "2" and at < 2.9) for each in silences]
    yield Figure("seconds of traffic to a silent replica", max(last), f"the least was {min(last):.2f}", at_most=2)
    responses = [response for _ in range(DEATHS) for _, response in after(victim.kill, victim.start)]
    failed = sum(not response.ok for response in responses)
    yield Figure("requests that fail after a server's death", failed, f"of {len(responses):,}", at_most=0)
