"""What aiohttp and the kernel cost by themselves: `callspan bench`'s audio goes back unread."""

import sys

import uvloop
from aiohttp import WSMsgType, web

routes = web.RouteTableDef()


@routes.route("*", "/apps/{rest:.*}")
async def session(request):
    return web.json_response({"id": "one"})


@routes.get("/run_live")
async def call(request):
    socket = web.WebSocketResponse(compress=False, decode_text=False)
    await socket.prepare(request)
    async for message in socket:
        event = message.data.replace(b'{"blob"', b'{"content":{"parts":[{"inlineData"', 1) + b"]}}"
        await socket.send_frame(event, WSMsgType.TEXT)
    return socket


app = web.Application()
app.add_routes(routes)
web.run_app(
    app, host="127.0.0.1", port=int(sys.argv[1]), access_log=None, loop=uvloop.new_event_loop()
)
