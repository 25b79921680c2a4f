"""Who may use the dashboard: whoever has its token, from a page of its own."""

import base64
import hashlib
import hmac
from importlib.resources import files

from aiohttp import web
from aiohttp.typedefs import Handler

TOKEN = web.AppKey("token", str)
SIGNED_STATIC = "signed-static"
"""The name of the route whose prefix has a signature in it."""

_LOOPBACK_NAMES = ("127.0.0.1", "localhost", "[::1]")
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_LOCKED_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; frame-ancestors 'none'"
)
_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # Under `no-referrer`, browsers send `Origin: null` from our own page.
    "X-Content-Type-Options": "nosniff",
}


def failure(status: int, code: str, message: str, hint: str | None = None) -> web.Response:
    return web.json_response({"error": {"code": code, "message": message, "hint": hint}}, status=status)


def signature(token: str, path: str) -> str:
    """Returns a signature that replaces the token in a link. It allows reading `path`, and nothing else."""
    return hmac.new(token.encode(), path.encode(errors="replace"), "sha256").hexdigest()[:32]


@web.middleware
async def check_access(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Checks the host, the origin and the token. A cookie would not do: browsers send it to every port of a host."""
    host, origin = request.headers.get("Host", "").lower(), request.headers.get("Origin")
    if not _is_loopback(host):
        return failure(403, "wrong-host", "this server answers only to a loopback address")
    if origin not in (None, f"http://{host}"):
        return failure(403, "wrong-origin", "this server answers only to its own pages")
    return await handler(request) if _is_authorized(request) else _ask_for_token(request)


async def add_security_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
    response.headers.setdefault("Content-Security-Policy", _POLICY)
    response.headers.popall("Server", None)


def _is_authorized(request: web.Request) -> bool:
    token, query = request.app[TOKEN], request.query
    scheme, _, credential = request.headers.get("Authorization", "").partition(" ")
    return (
        _matches(query.get("token", ""), token)
        or (scheme.lower() in ("token", "bearer") and _matches(credential, token))
        or (request.method == "GET" and _matches(query.get("signature", ""), signature(token, request.path)))
        or request.match_info.route.name == SIGNED_STATIC
    )


def _matches(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())


def _is_loopback(host: str) -> bool:
    """Whether `host` is loopback, on any port, since a tunnel may change that. Other names may be DNS rebinding."""
    name, _, port = host.rpartition(":")
    return host in _LOOPBACK_NAMES or (name in _LOOPBACK_NAMES and port.isdecimal())


def _ask_for_token(request: web.Request) -> web.Response:
    if request.path == "/":
        page = files("skyiac.dashboard").joinpath("locked.html").read_text()
        script = page.partition("<script>")[2].partition("</script>")[0]
        digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
        response = web.Response(status=401, text=page, content_type="text/html")
        response.headers["Content-Security-Policy"] = f"{_LOCKED_POLICY}; script-src 'sha256-{digest}'"
    else:
        response = failure(401, "needs-token", "a token is needed")
    response.headers["WWW-Authenticate"] = "Bearer"
    return response
