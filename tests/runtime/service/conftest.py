from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from skyiac.client.service import identities
from tests.support.proxies import Front, Gateway, Proxy, Replica

FRONT_IDENTITY, GATEWAY_IDENTITY = identities.make()


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def proxy(tmp_path, cleanup):
    """The front's process."""
    proxy = Proxy(tmp_path / "front", "service-front")
    cleanup.callback(proxy.kill)
    yield proxy
    print(proxy.log.read_text())
    assert "Traceback" not in proxy.log.read_text()


@pytest.fixture
def front(proxy):
    return Front(proxy.node)


@pytest.fixture
def has_gateways():
    return False


@pytest.fixture
def start(tmp_path, cleanup, front, has_gateways):
    """Starts that many replicas."""

    def start_one(number):
        replica = Replica(number)
        cleanup.callback(replica.kill)
        cleanup.callback(replica.released.set)
        if has_gateways:
            replica.gateway = Gateway(tmp_path / f"replica {number}", replica.port, GATEWAY_IDENTITY)
            cleanup.callback(replica.gateway.kill)
        return replica

    if has_gateways:
        front.push(identity=FRONT_IDENTITY)
    return lambda count: [start_one(number + 1) for number in range(count)]


@pytest.fixture
def threads():
    pool = ThreadPoolExecutor(32)
    yield pool
    pool.shutdown(wait=False)
