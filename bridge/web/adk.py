"""Google ADK's HTTP API."""

from collections.abc import Sequence

import msgspec
from aiohttp import web

from callspan.protocols.adk import CreateSession, PatchSession, RunRequest
from callspan.protocols.errors import InvalidInput
from callspan.protocols.events import Event, new_id
from callspan.protocols.wire import Json, check_id

from ..runs import Run
from ..store.sessions import Session, SessionKey
from .exchange import (
    SESSION,
    SESSIONS,
    core_of,
    key_of,
    read_body,
    read_json,
    respond,
    segment,
    session_of,
)

# ADK's clients do not expect a refusal, so a second message waits for the first one's answer.
BUSY_PATIENCE = 30.0

routes = web.RouteTableDef()


@routes.get("/health")
async def health(request: web.Request) -> web.Response:
    """Say that the server is up."""
    return respond({"status": "ok"})


@routes.get("/list-apps")
async def list_apps(request: web.Request) -> web.Response:
    """List the apps."""
    return respond(list(core_of(request).apps))


@routes.post(SESSIONS)
async def create_session(request: web.Request) -> web.Response:
    """Create a session."""
    body = await read_body(request, CreateSession)
    session_id = check_id((body.session_id or "").strip() or new_id(), "The session id")
    return await _create(request, session_id, body.state, body.events or ())


@routes.post(SESSION)
async def create_named_session(request: web.Request) -> web.Response:
    """Create a session with this id. The body is its state."""
    body = CreateSession.parse({"state": await read_json(request)})
    return await _create(request, segment(request, "session"), body.state, ())


@routes.get(SESSIONS)
async def list_sessions(request: web.Request) -> web.Response:
    """List a user's sessions without their events, the oldest update first."""
    found = await core_of(request).sessions.of_user(
        segment(request, "user"), segment(request, "app")
    )
    return respond([_render(session, []) for session in found])


@routes.get(SESSION)
async def get_session(request: web.Request) -> web.Response:
    """Get a session with its events."""
    return await _respond_whole(request, await session_of(request))


@routes.patch(SESSION)
async def patch_session(request: web.Request) -> web.Response:
    """Change a session's state."""
    body = await read_body(request, PatchSession)
    session = await core_of(request).sessions.patch(await session_of(request), body.state_delta)
    return await _respond_whole(request, session)


@routes.delete(SESSION)
async def delete_session(request: web.Request) -> web.Response:
    """Delete a session with its recordings."""
    await core_of(request).delete_session(key_of(request))
    return web.Response(status=204)


@routes.post("/run")
async def run(request: web.Request) -> web.Response:
    """Answer one message, and return the agent's finished events."""
    started = await _start(request, await read_body(request, RunRequest))
    return respond([event async for event in started.events() if not event.partial])


async def _start(request: web.Request, body: RunRequest) -> Run:
    if body.app_name is None:
        raise InvalidInput("appName is required.")
    core = core_of(request)
    app, message = core.app(body.app_name), body.message()
    key = SessionKey(app.name, body.user_id, body.session_id)
    session = await core.sessions.find(key, create=core.settings.auto_create_session)
    return await core.runs.start(app, session, message, wait=BUSY_PATIENCE)


async def _create(
    request: web.Request, session_id: str, state: Json | None, events: Sequence[Event]
) -> web.Response:
    key = SessionKey(segment(request, "app"), segment(request, "user"), session_id)
    return await _respond_whole(request, await core_of(request).sessions.create(key, state, events))


async def _respond_whole(request: web.Request, session: Session) -> web.Response:
    pages = core_of(request).sessions.pages(session)
    return respond(_render(session, [msgspec.Raw(e.body) async for page in pages for e in page]))


def _render(session: Session, events: list[msgspec.Raw]) -> Json:
    return {
        "id": session.key.id,
        "appName": session.key.app,
        "userId": session.key.user,
        "state": session.state,
        "events": events,
        "lastUpdateTime": session.updated,
    }
