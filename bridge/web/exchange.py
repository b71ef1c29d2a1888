"""What every handler needs to read a request and write its answer."""

from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import Any, TypeVar

import msgspec
from aiohttp import web

from callspan.protocols import sse
from callspan.protocols.errors import InvalidInput, Malformed, TooLarge
from callspan.protocols.wire import Model, check_id, load_json

from ..core import Core
from ..store.sessions import Session, SessionKey

M = TypeVar("M", bound=Model)

CORE = web.AppKey("core", Core)
MAX_BODY_BYTES = 16 * 2**20
# aiohttp's own pattern for a segment leaves out braces, which an id may hold.
SESSIONS = "/apps/{app:[^/]+}/users/{user:[^/]+}/sessions"
SESSION = SESSIONS + "/{session:[^/]+}"


def core_of(request: web.Request) -> Core:
    return request.config_dict[CORE]


def segment(request: web.Request, name: str) -> str:
    return check_id(request.match_info[name], f"The {name} id")


def key_of(request: web.Request) -> SessionKey:
    return SessionKey(*(segment(request, name) for name in ("app", "user", "session")))


async def session_of(request: web.Request) -> Session:
    return await core_of(request).sessions.find(key_of(request))


def flag(request: web.Request, name: str) -> bool:
    value = request.query.get(name, "false").lower()
    if value not in ("true", "1", "yes", "on", "false", "0", "no", "off"):
        raise InvalidInput(f"{name} must be true or false.")
    return value in ("true", "1", "yes", "on")


def whole_number(text: str, name: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 10):
        raise InvalidInput(f"{name} must be a whole number.")
    return int(text)


async def read_json(request: web.Request, limit: int = MAX_BODY_BYTES) -> Any:
    """Return the body's JSON. An absent or null body counts as an empty object."""
    too_large = TooLarge(f"The body may take at most {limit >> 20} MiB.")
    if (request.content_length or 0) > limit:
        raise too_large
    body = bytearray()
    async for chunk in request.content.iter_any():
        body += chunk
        if len(body) > limit:
            raise too_large
    if not body:
        return {}
    # A page may send other types to any origin without asking first.
    if not request.content_type.endswith(("/json", "+json")) and "Content-Type" in request.headers:
        problem = {"type": "json_type", "loc": [], "msg": "Send Content-Type: application/json"}
        raise Malformed([problem])
    value = load_json(bytes(body))
    return {} if value is None else value


async def read_body(request: web.Request, model: type[M], limit: int = MAX_BODY_BYTES) -> M:
    return model.parse(await read_json(request, limit))


def _encode_model(value: object) -> msgspec.Raw:
    assert isinstance(value, Model)
    return msgspec.Raw(value.encode())


to_json = msgspec.json.Encoder(enc_hook=_encode_model).encode


def respond(value: object, status: int = 200) -> web.Response:
    """Answer with JSON, which may hold models and `msgspec.Raw` at any depth."""
    return web.Response(body=to_json(value), status=status, content_type="application/json")


async def stream(
    request: web.Request, chunks: AsyncGenerator[bytes], headers: dict[str, str] | None = None
) -> web.StreamResponse:
    """Answer with server-sent events. What fails before the first chunk is an ordinary error."""
    response = web.StreamResponse(headers=sse.HEADERS | (headers or {}))
    async with aclosing(chunks):
        first = await anext(chunks)
        with suppress(ConnectionError):
            await response.prepare(request)
            await response.write(first)
            async for chunk in chunks:
                await response.write(chunk)
    return response


def abort(request: web.Request) -> None:
    """Drop the connection now. A graceful close would wait for a peer that does not read."""
    if request.transport:
        request.transport.abort()
