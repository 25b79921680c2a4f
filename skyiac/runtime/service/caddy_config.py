"""Caddy's configs for a front and for a gateway. Pure.

A front's config names no replica, since a reload closes connections under their clients. Caddy looks the replicas up
in `discovery` instead.
"""

from __future__ import annotations

from typing import Any, Mapping, Sequence

from skyiac.runtime.service import discovery
from skyiac.runtime.service.files import Identity, pem_blocks
from skyiac.runtime.wire import Message

ADMIN_SOCKET = "admin.sock"
CHECK_SOCKET = "check.sock"
IDENTITY_FILE = "identity.pem"
GATEWAY_NAME = "skyiac-gateway"
"""The name in every gateway's certificate."""
CHECK_HEADER = "Skyiac-Check"
"""Asks a gateway whether its server listens. The server sees nothing of such a request."""
SERVER_DOWN = 521
"""A gateway's status for a request that it could not give to its server."""
PUBLIC_SERVER, RETRY_SERVER = "public", "retry"
COUNTED_HANDLER = "headers"
"""The handler under whose name Caddy's metrics count the requests that were admitted."""

_SERVER_DOWN_HEADER = "Skyiac-Server-Down"
_RETRY_SOCKET = "retry.sock"
_FOR_EVER = 10 * 365 * 86400
_SERVER_IDLE = 1
"""Seconds for which a connection to a server is kept. It must not close one first, and gunicorn does after 2."""
_GATEWAY_IDLE = 30
_SHUTDOWN_DELAY = 0.7
"""Seconds for which a replaced config still serves its connections. A client that waits to connect retries after 1."""
_SHORTEST_WAIT = 1
"""Seconds that a request needs to be tried on another replica, even if it is not to wait for one."""

_HAS_NO_BODY = {"header": {"Content-Length": None, "Transfer-Encoding": None}, "not": [{"protocol": "http/2+"}]}
_HAS_SMALL_BODY = {"header_regexp": {"Content-Length": {"pattern": r"^\d{1,7}$"}}}
_ONLY_READS = {"method": ["GET", "HEAD"], "header": {"Content-Length": None, "Transfer-Encoding": None}}
_CAN_BE_REPEATED: list[Message] = [_ONLY_READS, _HAS_NO_BODY, _HAS_SMALL_BODY]
_KEEP_BODY = {"match": [_HAS_SMALL_BODY], "handle": [{"handler": "vars", "body": "{http.request.body}"}]}
_RESTORE_BODY = {"match": [_HAS_SMALL_BODY], "handle": [{"handler": "request_body", "set": "{http.vars.body}"}]}
# Otherwise a busy connection would be closed just as its next request is sent.
_CLOSE_BEFORE_SHUTDOWN = {
    "match": [{"vars": {"{http.shutting_down}": ["true"]}}],
    # Metrics name a route after its first handler, and this one is not to be counted.
    "handle": [{"handler": "vars"}, {"handler": "headers", "response": {"set": {"Connection": ["close"]}}}],
}

# Errors of requests that no server has seen. After the first kind the body is still unread.
_UNSENT = "{http.error.message}.matches('^(dial |no upstreams available|net/http: TLS handshake timeout)')"
_UNSEEN = "{http.error.message}.matches('^(the server is down|http: server closed idle connection)')"


def idle() -> Message:
    # The first encodes every request for a line that it never logs, and the second reports clients that have left.
    silenced = ["http.handlers.reverse_proxy", "http.reverse_proxy.upstreams"]
    return {
        "admin": {"listen": f"unix/{ADMIN_SOCKET}|0600", "config": {"persist": False}},
        "logging": {"logs": {"default": {"level": "ERROR", "encoder": {"format": "console"}, "exclude": silenced}}},
    }


def front(
    config: Message, resolver: str, identity: Identity | None, plain_ports: Sequence[str], listen: str
) -> Message:
    """With an `identity`, Caddy speaks mutual TLS to every replica whose port is not among `plain_ports`."""
    balance = _balance(config, resolver, identity, plain_ports)
    private = [CHECK_HEADER, *["Authorization"] * bool(config["token"])]
    admitted = {"handle": [{"handler": COUNTED_HANDLER, "request": {"delete": private}}, balance]}
    public: Message = {"listen": [listen], "routes": [_CLOSE_BEFORE_SHUTDOWN, *_refusal(config["token"]), admitted]}
    if config["tls"] is not None:
        public["tls_connection_policies"] = [_ONE_CERTIFICATE]
    retry = {
        "listen": [f"unix/{_RETRY_SOCKET}|0600"],
        "trusted_proxies_unix": True,
        "routes": [{"handle": [{"handler": COUNTED_HANDLER}, balance]}],
    }
    options = {"metrics": {}, "shutdown_delay": _seconds(_SHUTDOWN_DELAY)}
    return _with_servers({PUBLIC_SERVER: public, RETRY_SERVER: retry}, config["tls"], **options)


def gateway(server_port: int, identity: Identity, listen: str) -> Message:
    check = {
        "handler": "reverse_proxy",
        "upstreams": [{"dial": f"unix/{CHECK_SOCKET}"}],
        "transport": {"protocol": "http", "keep_alive": {"enabled": False}},
    }
    proxy = _proxy(
        _transport(_SERVER_IDLE),
        upstreams=[{"dial": f"localhost:{server_port}"}],
        headers={"response": {"delete": [_SERVER_DOWN_HEADER]}},
    )
    server = {
        "listen": [listen],
        "strict_sni_host": False,
        "trusted_proxies": {"source": "static", "ranges": ["0.0.0.0/0", "::/0"]},  # Only the front gets this far.
        "tls_connection_policies": [
            {**_ONE_CERTIFICATE, "client_authentication": {"mode": "require_and_verify", "ca": _trust(identity)}}
        ],
        # Go may cut a response off if it begins before the request's body has been read to its end.
        "routes": [{"match": [{"header": {CHECK_HEADER: []}}], "handle": [check]}, _KEEP_BODY, {"handle": [proxy]}],
        "errors": {
            "routes": [
                _when(f"{_UNSENT} || {_UNSEEN}", _answer(SERVER_DOWN, "", {_SERVER_DOWN_HEADER: "true"})),
                {"handle": [_FAILED]},
            ]
        },
    }
    return _with_servers({"gateway": server}, identity.own)


def _with_servers(servers: Mapping[str, Message], pem: str | None, **options: Any) -> Message:
    common = {
        "automatic_https": {"disable": True},
        "protocols": ["h1", "h2"],
        "read_header_timeout": _seconds(60),
        "errors": {"routes": [{"handle": [_FAILED]}]},  # Caddy would log an unhandled one, with its URL and headers.
    }
    tls: Message = {"disable_ocsp_stapling": True, "disable_storage_clean": True, "disable_storage_check": True}
    if pem is not None:
        blocks = "".join(pem_blocks(pem))
        tls["certificates"] = {"load_pem": [{"certificate": blocks, "key": blocks, "tags": ["own"]}]}
    http = {"servers": {name: {**common, **server} for name, server in servers.items()}, **options}
    return {**idle(), "apps": {"http": http, "tls": tls}}


def _refusal(token: str | None) -> list[Message]:
    if token is None:
        return []
    # Of the matchers, only a regular expression is searched for neither placeholders nor wildcards.
    literal = "".join(f"\\x{{{ord(character):x}}}" for character in token)
    has_token = {"header_regexp": {"Authorization": {"pattern": f"^(?i:bearer) {literal}$"}}}
    answer = _answer(401, "This service needs its bearer token.\n", {"WWW-Authenticate": "Bearer"})
    return [{"match": [{"not": [has_token]}], "handle": [answer]}]


def _balance(config: Message, resolver: str, identity: Identity | None, plain_ports: Sequence[str]) -> Message:
    """The handler that waits for a replica, passes the request to it, and tries another if it got to no server."""
    wait, silence = max(config["queue_timeout"], _SHORTEST_WAIT), config["stream_timeout"]
    idle_time = _GATEWAY_IDLE if identity else _SERVER_IDLE
    lookups = {"addresses": [f"tcp/{resolver}"]}
    transport = {**_transport(idle_time), "resolver": lookups, "response_header_timeout": _seconds(silence)}
    policy = "round_robin" if config["balancing"] == "round_robin" else "least_conn"
    options: Message = {
        "dynamic_upstreams": {
            "source": "srv",
            "name": discovery.REPLICAS,
            "resolver": lookups,
            "refresh": _seconds(discovery.REFRESH),
            "grace_period": 1,  # The lookup of a request whose client has left fails, and it would wait to the end.
        },
        "load_balancing": {
            "selection_policy": {"policy": policy},
            "try_duration": _seconds(wait),
            "try_interval": _seconds(0.05),
            "retry_match": [{"not": [{}]}],  # Nothing. By default a GET is repeated after any failure.
        },
        # Until its next check, a replica that has failed would have the least load.
        "health_checks": {"passive": {"fail_duration": _seconds(0.3), "unhealthy_status": [SERVER_DOWN]}},
    }
    if identity:
        transport["tls"] = {
            "ca": _trust(identity),
            "server_name": GATEWAY_NAME,
            "client_certificate_file": IDENTITY_FILE,
            "client_certificate_key_file": IDENTITY_FILE,
            "handshake_timeout": _seconds(5),
            "except_ports": list(plain_ports),
        }
        is_down = {"status_code": [SERVER_DOWN], "headers": {_SERVER_DOWN_HEADER: []}}
        fail = {"handler": "error", "error": "the server is down", "status_code": 503}
        options["handle_response"] = [{"match": is_down, "routes": [{"handle": [fail]}]}]
        options["headers"] = {"request": {"set": {"Host": ["{http.request.hostport}"]}}}
    # The limit on silence is the connection's, so it includes its idle time, and would end a WebSocket or an upload.
    limited = _proxy({**transport, "read_timeout": _seconds(silence + idle_time)}, **options)
    is_plain = [{**each, "header": {**each.get("header", {}), "Upgrade": None}} for each in _CAN_BE_REPEATED]
    routes = [_KEEP_BODY, {"match": is_plain, "handle": [limited]}, {"handle": [_proxy(transport, **options)]}]
    return {"handler": "subroute", "routes": routes, "errors": {"routes": _after_failure(wait, silence)}}


def _after_failure(wait: float, silence: float) -> list[Message]:
    """Routes for a failed request. One that no server has seen starts over, under the config that is then in effect."""
    transport = {**_transport(0), "keep_alive": {"enabled": False}, "response_header_timeout": _seconds(wait + silence)}
    again = _proxy(transport, upstreams=[{"dial": f"unix/{_RETRY_SOCKET}"}])
    has_time = f"{{http.request.duration_ms}} < {wait * 1000:.1f}"
    may_repeat = [{**each, "expression": f"{has_time} && {_UNSEEN}"} for each in _CAN_BE_REPEATED]
    return [
        {
            "match": [{"expression": f"{has_time} && {_UNSENT}"}, *may_repeat],
            "handle": [{"handler": "subroute", "routes": [_RESTORE_BODY, {"handle": [again]}]}],
        },
        _when(f"{_UNSENT} || {_UNSEEN}", _answer(503, "No replica is ready.\n", {"Retry-After": "1"})),
        {"handle": [_FAILED]},
    ]


def _proxy(transport: Message, **options: Any) -> Message:
    # A response of unknown length is flushed at once whatever the interval, and one of known length takes one write.
    streams = {"flush_interval": _seconds(0.001), "stream_close_delay": _seconds(_FOR_EVER)}
    return {"handler": "reverse_proxy", "transport": transport, **streams, **options}


def _transport(idle_time: float) -> Message:
    return {
        "protocol": "http",
        "versions": ["1.1"],
        "compression": False,
        "dial_timeout": _seconds(2),
        "keep_alive": {
            "idle_timeout": _seconds(idle_time),
            "probe_interval": _seconds(5),
            "max_idle_conns_per_host": 1024,
        },
    }


def _trust(identity: Identity) -> Message:
    certificates = ["".join(block.splitlines()[1:-1]) for block in pem_blocks(identity.peer)]
    return {"provider": "inline", "trusted_ca_certs": certificates}


def _when(expression: str, handler: Message) -> Message:
    return {"match": [{"expression": expression}], "handle": [handler]}


def _answer(status: int | str, body: str, headers: Mapping[str, str]) -> Message:
    fields = {name: [value] for name, value in headers.items()}
    return {"handler": "static_response", "status_code": status, "body": body, "headers": fields}


def _seconds(seconds: float) -> int:
    return round(min(seconds, _FOR_EVER) * 1e9)


_ONE_CERTIFICATE = {"certificate_selection": {"any_tag": ["own"]}}
_FAILED = _answer("{http.error.status_code}", "The replica did not answer.\n", {})
