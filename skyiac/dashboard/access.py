"""Who may use the dashboard: whoever has its token, from a page of its own."""

import hashlib
import hmac
from importlib.resources import files

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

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


def gate(token: str) -> Middleware:
    """The token comes in the query, in an `Authorization` header, or in the cookie that the first page leaves."""
    # Cookies know no ports, so two dashboards on one machine need two names.
    cookie = f"skyiac-{hashlib.sha256(token.encode()).hexdigest()[:8]}"

    def is_token(given: str | None) -> bool:
        return hmac.compare_digest((given or "").encode(errors="replace"), token.encode())

    @web.middleware
    async def admit(request: web.Request, handler: Handler) -> web.StreamResponse:
        host, origin = request.headers.get("Host", "").lower(), request.headers.get("Origin")
        if not _is_loopback(host):
            return failure(403, "wrong-host", "this server answers only to a loopback address")
        if origin not in (None, f"http://{host}"):
            return failure(403, "wrong-origin", "this server answers only to its own pages")
        scheme, _, credential = request.headers.get("Authorization", "").partition(" ")
        is_shown = is_token(request.query.get("token")) or (
            scheme.lower() in ("token", "bearer") and is_token(credential)
        )
        if not is_shown and not is_token(request.cookies.get(cookie)):
            return _ask_for_token(request)
        if not is_shown and origin is None and request.method not in ("GET", "HEAD"):
            return failure(403, "wrong-origin", "a change needs an `Origin` header, or the token itself")
        response = await handler(request)
        if is_shown and request.path == "/":
            response.set_cookie(cookie, token, httponly=True, samesite="Lax")
        return response

    return admit


async def harden(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
    response.headers.setdefault("Content-Security-Policy", _POLICY)
    response.headers.popall("Server", None)


def _is_loopback(host: str) -> bool:
    """On any port, since a tunnel may change that. Another name is somebody's DNS, pointed here to read our answers."""
    name, _, port = host.rpartition(":")
    return host in _LOOPBACK_NAMES or (name in _LOOPBACK_NAMES and port.isdecimal())


def _ask_for_token(request: web.Request) -> web.Response:
    if request.path == "/":
        page = files("skyiac.dashboard").joinpath("locked.html").read_text()
        response = web.Response(status=401, text=page, content_type="text/html")
        response.headers["Content-Security-Policy"] = _LOCKED_POLICY
    else:
        response = failure(401, "needs-token", "a token is needed")
    response.headers["WWW-Authenticate"] = "Bearer"
    return response
