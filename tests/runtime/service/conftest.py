from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from skyiac.client.service import identities
from tests.support.proxies import Front, Gateway, Proxy, Replica


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def keys():
    """The front's identity and the gateways'."""
    return identities.make()


@pytest.fixture
def has_gateways():
    """Tests that run both ways override it, as a parameter."""
    return False


@pytest.fixture
def proxy(tmp_path, cleanup):
    """The front's process."""
    proxy = Proxy(tmp_path / "front", "service-front")
    cleanup.callback(proxy.kill)
    yield proxy
    print(proxy.log.read_text())
    assert "Traceback" not in proxy.log.read_text()


@pytest.fixture
def front(proxy, has_gateways, keys):
    return Front(proxy.node, identity=keys[0] if has_gateways else None)


@pytest.fixture
def gateway(tmp_path, cleanup, keys):
    """Starts a gateway to a port."""

    def start(port, identity=keys[1]):
        gateway = Gateway(tmp_path / f"gateway {port}", port, identity)
        cleanup.callback(gateway.kill)
        return gateway

    return start


@pytest.fixture
def start(cleanup, gateway, has_gateways):
    """Starts that many replicas."""

    def start_one(number):
        replica = Replica(number)
        cleanup.callback(replica.kill)
        cleanup.callback(replica.released.set)
        replica.gateway = gateway(replica.port) if has_gateways else None
        return replica

    return lambda count: [start_one(number + 1) for number in range(count)]


@pytest.fixture
def threads():
    pool = ThreadPoolExecutor(32)
    yield pool
    pool.shutdown(wait=False)
