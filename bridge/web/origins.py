"""Keeps other sites' pages away from the server, unless their origin is allowed."""

import ipaddress
import logging
import re

from aiohttp import web
from yarl import URL

from callspan.protocols.errors import Forbidden

from ..config import Settings
from .exchange import core_of

log = logging.getLogger(__name__)

_PROXY_HEADERS = ("Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-IP")


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def check_local(request: web.Request) -> None:
    """Refuse what reached loopback from elsewhere, through DNS rebinding or a proxy."""
    try:
        host = URL.build(scheme="http", authority=request.host).host
    except ValueError:
        host = None
    if not is_loopback(host):
        raise Forbidden("Host not allowed. Use localhost or 127.0.0.1.")
    if any(name in request.headers for name in _PROXY_HEADERS):
        raise Forbidden("Requests through a proxy are refused, because the server has no keys.")


def check_origin(request: web.Request) -> None:
    origin = request.headers.get("Origin")
    if origin is None or origin.partition("://")[2].lower() == request.host.lower():
        return
    if not _is_listed(origin, core_of(request).settings):
        log.warning("Refused the origin %.200r. To allow it, add it to --allow_origins.", origin)
        raise Forbidden("Origin not allowed. Add it to the server's --allow_origins.")


def answer_preflight(request: web.Request) -> web.Response | None:
    if request.method != "OPTIONS" or "Access-Control-Request-Method" not in request.headers:
        return None
    grants = {
        "Access-Control-Allow-Methods": "GET, HEAD, POST, PUT, PATCH, DELETE",
        "Access-Control-Allow-Headers": request.headers.get("Access-Control-Request-Headers", ""),
        "Access-Control-Max-Age": "600",
    }
    return web.Response(headers=grants)


async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers["X-Content-Type-Options"] = "nosniff"
    response.headers["Vary"] = "Origin"
    response.headers.setdefault("Cache-Control", "no-store")
    origin = request.headers.get("Origin")
    if origin and _is_listed(origin, core_of(request).settings):
        response.headers["Access-Control-Allow-Origin"] = origin
        response.headers["Access-Control-Allow-Credentials"] = "true"


def _is_listed(origin: str, settings: Settings) -> bool:
    return origin.isascii() and any(
        re.fullmatch(entry.removeprefix("regex:"), origin)
        if entry.startswith("regex:")
        else entry in ("*", origin.lower())
        for entry in settings.allow_origins
    )
