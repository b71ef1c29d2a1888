"""The web application: every route behind one guard and one way of failing."""

from aiohttp import web
from aiohttp.typedefs import Handler

from callspan.protocols.errors import Failure, Malformed

from ..core import Core
from ..failures import explain
from . import adk, calls, live, origins, sockets
from .exchange import CORE, abort, respond


def make_app(core: Core) -> web.Application:
    app = web.Application(middlewares=[_guard])
    app[CORE] = core
    for module in (adk, live, calls):
        app.add_routes(module.routes)
    app.on_response_prepare.append(origins.add_headers)
    return app


@web.middleware
async def _guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        origins.check_local(request)
        origins.check_origin(request)
        preflight = origins.answer_preflight(request)
        return await handler(request) if preflight is None else preflight
    except web.HTTPError as error:
        response = respond({"detail": error.reason}, error.status)
        response.headers.update({k: v for k, v in error.headers.items() if k != "Content-Type"})
        return response
    except Exception as error:
        return await _refuse(request, explain(error))


async def _refuse(request: web.Request, failure: Failure) -> web.StreamResponse:
    if request.writer.output_size:
        abort(request)  # The answer has begun, and must not look complete.
    elif sockets.wants_socket(request):
        # A browser hides the status of a refused handshake, but it shows a close code.
        socket = await sockets.accept(request)
        await sockets.close(request, socket, failure)
        return socket
    if isinstance(failure, Malformed):
        problems = [problem | {"loc": ["body", *problem["loc"]]} for problem in failure.problems]
        return respond({"detail": problems}, failure.status)
    return respond({"detail": str(failure)}, failure.status)
