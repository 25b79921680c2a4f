"""Who can reach a front, a gateway and Caddy itself."""

import http.client
import socket
import ssl
import stat
from contextlib import closing
from datetime import datetime, timezone

import psutil
import pytest
import requests
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from skyiac.client.service import identities
from skyiac.client.service.front import set_identity
from skyiac.runtime.service.caddy_config import CHECK_HEADER
from skyiac.runtime.service.files import Identity
from tests.support.proxies import PLACEHOLDERS, certificate
from tests.support.waiting import eventually


def bearer(token):
    return {"Authorization": f"Bearer {token}".encode()}


@pytest.mark.parametrize("has_gateways", [True])
def test_only_the_token_itself_admits_a_request_and_no_replica_or_log_sees_it(front, proxy, start):
    token = f'secret*|.+$ "é {PLACEHOLDERS}*'
    (replica,) = start(1)
    front.serve(replica.route(), token=token)

    for headers in ({}, *map(bearer, ["", "secret", token[:-1], token + "x", "x" + token, token.upper()])):
        refused = front.post(headers=headers)
        assert (refused.status_code, refused.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert front.get("/.well-known/acme-challenge/x").status_code == 401
    assert replica.requests == []

    assert front.get(headers={**bearer(token), CHECK_HEADER: "true"}).text == "1"
    assert front.get(headers={"Authorization": f"bearer {token}".encode()}).text == "1"
    assert front.post("/drop?key=secret", headers=bearer(token)).status_code == 502
    assert not any("Authorization" in each.headers for each in replica.requests)
    assert sum(sample.requests for sample in front.report().load) == 3
    assert proxy.log.read_text() == "replica 1 is ready\n"
    assert "secret" not in replica.gateway.log.read_text() + str(proxy.caddy.cmdline()) + str(proxy.caddy.environ())


@pytest.mark.full
def test_an_empty_token_admits_nobody(front):
    front.serve(token="")

    assert [front.get(headers=headers).status_code for headers in ({}, bearer(""))] == [401, 401]


def test_tls_takes_a_renewed_certificate_and_keeps_it_if_the_next_is_broken(front, start, tmp_path):
    old, new = tmp_path / "old.pem", tmp_path / "new.pem"
    (replica,) = start(1)
    front.serve(replica.route(), tls=f"{PLACEHOLDERS}\n{certificate(old)}")
    assert front.get(verify=old).text == "1"
    assert replica.requests[0].headers["X-Forwarded-Proto"] == "https"
    assert requests.get(front.url.replace("https", "http"), timeout=30).status_code == 400

    good = front.push(tls=certificate(new)).revision
    broken = front.push(tls=old.read_text())

    assert (broken.revision, "its config cannot be put into effect" in broken.problem) == (good, True)
    assert front.get(verify=new).text == "1"
    with socket.create_connection(("127.0.0.1", front.config.port)) as by_address:  # It sends no server name.
        context = ssl.create_default_context(cafile=new)
        context.check_hostname = False
        context.wrap_socket(by_address).close()


@pytest.mark.parametrize("has_gateways", [True])
def test_a_gateway_admits_only_its_front(start, keys, tmp_path):
    (replica,) = start(1)

    def ask(identity):
        context = ssl.create_default_context(cadata=Identity.parse(keys[0]).peer)
        context.check_hostname = False
        if identity:
            (tmp_path / "own.pem").write_text(Identity.parse(identity).own)
            context.load_cert_chain(tmp_path / "own.pem")
        with closing(http.client.HTTPSConnection("127.0.0.1", replica.gateway.port, context=context)) as connection:
            connection.request("GET", "/")
            return connection.getresponse().read()

    for stranger in (None, keys[1], identities.make()[0]):  # Anyone, another replica, and another service's front.
        with pytest.raises((ssl.SSLError, ConnectionError)):
            ask(stranger)
    assert requests.get(f"http://127.0.0.1:{replica.gateway.port}", timeout=30).status_code == 400
    assert replica.requests == []
    assert ask(keys[0]) == b"1"
    assert len(replica.gateway.log.read_text().splitlines()) == 1


@pytest.mark.full
@pytest.mark.parametrize("has_gateways", [True])
def test_new_identities_end_no_request_and_shut_out_the_old_front(front, start, keys, threads):
    (replica,) = start(1)
    front.serve(replica.route(), queue_timeout=0)
    (held,) = front.hold(threads, [replica], 1)
    now, wanted = list(keys), identities.make()

    for _ in range(3):
        for end, node in enumerate((front.node, replica.gateway.node)):
            now[end] = identities.step_towards(now[end], wanted[end])
            set_identity(node, now[end], is_gateway=bool(end))
            assert front.get().text == "1"

    replica.released.set()
    assert (tuple(now), held.result().text) == (wanted, "1")
    set_identity(front.node, keys[0] + Identity.parse(wanted[0]).peer, is_gateway=False)
    assert front.get().status_code in (502, 503)


@pytest.mark.full
def test_a_front_sends_nothing_to_another_services_gateway(front, start, gateway, keys):
    (replica,) = start(1)
    replica.gateway = gateway(replica.port, identities.make()[1])

    front.push(routes=(replica.route(),), identity=keys[0], queue_timeout=0)

    front.until(lambda report: "certificate verify failed" in (report.replicas[1].problem or ""))
    assert front.get().status_code == 503
    assert replica.probes == replica.requests == []


def issued_certificate(url):
    """A key and a chain whose certificate names `url` as its OCSP responder and as the place of its issuer."""
    keys = [ec.generate_private_key(ec.SECP256R1()) for _ in range(2)]
    names = [x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)]) for name in ("example.com", "issuer")]
    methods = x509.AuthorityInformationAccessOID.OCSP, x509.AuthorityInformationAccessOID.CA_ISSUERS
    access = [x509.AccessDescription(method, x509.UniformResourceIdentifier(url)) for method in methods]
    validity = [datetime(year, 1, 1, tzinfo=timezone.utc) for year in (2000, 9999)]
    pem = serialization.Encoding.PEM
    text = keys[0].private_bytes(pem, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption())
    for key, name in zip(keys, names, strict=True):
        builder = x509.CertificateBuilder(names[1], name, key.public_key(), 1, *validity)
        builder = builder.add_extension(x509.AuthorityInformationAccess(access), critical=False)
        builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName("example.com")]), critical=False)
        text += builder.sign(keys[1], hashes.SHA256()).public_bytes(pem)
    return text.decode()


@pytest.mark.full
@pytest.mark.filterwarnings("ignore:Unverified HTTPS")
@pytest.mark.parametrize("has_gateways", [True])
def test_caddy_listens_on_its_port_alone_keeps_its_files_private_and_calls_no_authority(front, proxy, start):
    replica, authority = start(2)
    front.serve(replica.route(), tls=issued_certificate(f"http://127.0.0.1:{authority.port}/ocsp"))

    assert front.get("/config/", verify=False).text == "1"

    assert authority.requests == []
    for each, port, name in ((proxy, front.config.port, "front"), (replica.gateway, replica.gateway.port, "gateway")):
        sockets = each.caddy.net_connections("inet")
        assert {one.laddr.port for one in sockets if one.status in (psutil.CONN_LISTEN, psutil.CONN_NONE)} == {port}
        assert all(one.raddr.ip.endswith("127.0.0.1") for one in sockets if one.raddr)
        directory = each.directory / name
        eventually((directory / "admin.sock").exists)
        assert [stat.S_IMODE(path.stat().st_mode) for path in (directory, directory / "admin.sock")] == [0o700, 0o600]
        assert not [path for path in directory.rglob("*") if path.name in ("autosave.json", "acme", "ocsp")]
