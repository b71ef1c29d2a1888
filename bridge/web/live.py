"""The /run_live WebSocket."""

from aiohttp import web

from callspan.protocols.errors import Failure, InvalidInput
from callspan.protocols.live import SUBPROTOCOL, LiveDialect
from callspan.protocols.negotiation import parse_query

from ..failures import explain
from ..store.sessions import SessionKey
from . import sockets
from .exchange import core_of

routes = web.RouteTableDef()


@routes.get("/run_live")
async def run_live(request: web.Request) -> web.StreamResponse:
    """Hold a call."""
    if not sockets.wants_socket(request):
        raise InvalidInput("/run_live is a WebSocket. Connect with a WebSocket client.")
    socket = await sockets.accept(request)

    async def hold_and_close() -> None:
        try:
            ending = await _hold(request, socket)
        except Exception as error:
            ending = explain(error)
        await sockets.close(request, socket, ending)

    await core_of(request).finish(hold_and_close())
    return socket


async def _hold(request: web.Request, socket: sockets.Socket) -> Failure:
    core = core_of(request)
    extended = socket.ws_protocol == SUBPROTOCOL
    address, options = parse_query(request.query.items(), extended=extended)
    dialect = LiveDialect(options, extended=extended)
    link = sockets.SocketLink(request, socket, dialect, core.settings.heartbeat)
    app = core.app(address.app_name)
    key = SessionKey(app.name, address.user_id, address.session_id)
    session = await core.sessions.find(key, create=core.settings.auto_create_session)
    return await core.calls.hold(app, session, options, link)
