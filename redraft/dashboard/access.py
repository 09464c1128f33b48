"""Who may see the pages, and from where an action may come."""

import base64
import hmac
from urllib.parse import urlsplit

from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp

from redraft.workers.celery.flower import USER, is_loopback

HEALTH = "/healthcheck"

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    # With no referrer at all, browsers would send our own forms with a null Origin.
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class AccessControl(BaseHTTPMiddleware):
    def __init__(self, app: ASGIApp, password: str | None):
        super().__init__(app)
        self._login = base64.b64encode(f"{USER}:{password}".encode()) if password else None

    async def dispatch(self, request: Request, call_next: RequestResponseEndpoint) -> Response:
        response = self._refusal(request) or await call_next(request)
        for name, value in _HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    def _refusal(self, request: Request) -> Response | None:
        if request.method not in ("GET", "HEAD") and not _is_from_our_page(request):
            remedy = "A proxy must speak HTTPS, or pass the Host header on with its port."
            return PlainTextResponse(f"Only the dashboard's own pages may act on jobs. {remedy}", 403)
        if not self._login:
            # Any site can point a name of its own at this machine, and would then be of one origin with us.
            if not is_loopback(host_of(request)):
                return PlainTextResponse("Use localhost, or set REDRAFT_DASHBOARD_PASSWORD for any other name.", 403)
        elif request.scope["path"] != HEALTH and not hmac.compare_digest(_login_of(request), self._login):
            challenge = {"WWW-Authenticate": 'Basic realm="Redraft", charset="UTF-8"'}
            return PlainTextResponse(f"Sign in as {USER}, with the dashboard's password.", 401, challenge)
        return None


def host_of(request: Request) -> str:
    try:
        return urlsplit(f"//{request.headers.get('host', '')}").hostname or ""
    except ValueError:
        return ""


def _login_of(request: Request) -> bytes:
    scheme, _, login = request.headers.get("authorization", "").partition(" ")
    return login.encode() if scheme.lower() == "basic" else b""


def _is_from_our_page(request: Request) -> bool:
    """No page can forge either header. Browsers send the first only to loopback and over HTTPS."""
    if site := request.headers.get("sec-fetch-site"):
        return site == "same-origin"
    host = request.headers.get("host")
    return request.headers.get("origin") in (f"http://{host}", f"https://{host}")
