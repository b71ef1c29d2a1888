"""Our own routes: live feeds, and the calls of a session with their recordings and transcripts."""

from contextlib import aclosing, suppress
from functools import partial

from aiohttp import web

from callspan.protocols.captions import FORMATS, lines_of

from .exchange import SESSION, abort, core_of, flag, respond, session_of, stream, whole_number

routes = web.RouteTableDef()


@routes.get(SESSION + "/events")
async def follow_session(request: web.Request) -> web.StreamResponse:
    """Stream a session's stored events, then its live ones."""
    core = core_of(request)
    after = request.headers.get("Last-Event-ID") or request.query.get("after", "0")
    chunks = core.sessions.follow(
        await session_of(request),
        after=whole_number(after, "Last-Event-ID"),
        audio=flag(request, "audio"),
        heartbeat=core.settings.heartbeat,
        on_overflow=partial(abort, request),
    )
    return await stream(request, chunks)


@routes.get("/apps/{app}/events")
async def follow_app(request: web.Request) -> web.StreamResponse:
    """Stream the starts and ends of an app's calls."""
    core = core_of(request)
    chunks = core.calls.follow(
        core.app(request.match_info["app"]).name,
        heartbeat=core.settings.heartbeat,
        on_overflow=partial(abort, request),
    )
    return await stream(request, chunks)


@routes.get(SESSION + "/calls")
async def list_calls(request: web.Request) -> web.Response:
    """List a session's calls, the oldest first."""
    return respond(await core_of(request).calls.of_session(await session_of(request)))


@routes.get(SESSION + "/calls/{call}/transcript.{format:json|vtt|srt|txt}")
async def get_transcript(request: web.Request) -> web.Response:
    """Get what was said in a call."""
    core, session = core_of(request), await session_of(request)
    call = await core.calls.find(session, request.match_info["call"])
    lines = lines_of(await core.sessions.events_of(session, call.invocation_id))
    content_type, render = FORMATS[request.match_info["format"]]
    return web.Response(text=render(lines), content_type=content_type)


@routes.get(SESSION + "/calls/{call}/recording.wav")
async def get_recording(request: web.Request) -> web.StreamResponse:
    """Get a call's audio so far, or a range of its bytes."""
    calls = core_of(request).calls
    call = await calls.find(await session_of(request), request.match_info["call"])
    recording = await calls.recording(call)
    version = f'"{call.id}-{recording.size}"'
    response = web.StreamResponse(
        headers={"Content-Type": "audio/wav", "Accept-Ranges": "bytes", "ETag": version}
    )
    start, stop = 0, recording.size
    if "Range" in request.headers and request.headers.get("If-Range", version) == version:
        with suppress(ValueError):  # RFC 9110 lets a server ignore a range it does not understand.
            start, stop, _ = request.http_range.indices(recording.size)
            if start >= stop:
                unsatisfiable = {"Content-Range": f"bytes */{recording.size}"}
                raise web.HTTPRequestRangeNotSatisfiable(headers=unsatisfiable)
            response.set_status(206)
            response.headers["Content-Range"] = f"bytes {start}-{stop - 1}/{recording.size}"
    response.content_length = stop - start
    with suppress(ConnectionError):
        await response.prepare(request)
        if request.method != "HEAD":
            async with aclosing(recording.read(start, stop)) as chunks:
                async for chunk in chunks:
                    await response.write(chunk)
    return response
