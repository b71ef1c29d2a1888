"""WebSockets: accepting one, carrying a call over it, and closing it so that the code arrives."""

import asyncio
import struct
from contextlib import suppress
from time import monotonic
from typing import Literal

from aiohttp import WebSocketError, WSCloseCode, WSMsgType, web

from callspan.audio.frame import Frame
from callspan.protocols.errors import (
    Dropped,
    Failure,
    HungUp,
    InvalidInput,
    MessageTooBig,
    Stalled,
)
from callspan.protocols.events import Event
from callspan.protocols.live import (
    MAX_MESSAGE_BYTES,
    SUBPROTOCOL,
    Binary,
    Item,
    LiveDialect,
    Ready,
)

Socket = web.WebSocketResponse[Literal[False]]

_TEXT, _BINARY = WSMsgType.TEXT, WSMsgType.BINARY
_CLOSE_SECONDS = 3.0
_MAX_UNSENT_BYTES = 256 * 2**10


def wants_socket(request: web.Request) -> bool:
    return request.headers.get("Upgrade", "").lower() == "websocket"


async def accept(request: web.Request) -> Socket:
    socket: Socket = web.WebSocketResponse(
        protocols=[SUBPROTOCOL],
        compress=False,
        decode_text=False,
        max_msg_size=MAX_MESSAGE_BYTES + 1,
        # `SocketLink` does these itself. aiohttp's heartbeat takes our backpressure for a dead
        # peer, and its wait for a full buffer does not survive a cancelled sender.
        autoping=False,
        writer_limit=2**62,
    )
    await socket.prepare(request)
    return socket


async def close(request: web.Request, socket: Socket, ending: Failure) -> None:
    """Close with the ending's code. No task may be reading, or a browser would see 1006."""
    transport = request.transport
    with suppress(TimeoutError):
        async with asyncio.timeout(_CLOSE_SECONDS):
            if not isinstance(ending, Dropped):
                await socket.close(code=ending.close_code, message=ending.reason.encode())
    if transport and transport.get_write_buffer_size():
        transport.abort()


class SocketLink:
    """The caller's end of a call."""

    lead = 2.0

    def __init__(
        self, request: web.Request, socket: Socket, dialect: LiveDialect, heartbeat: float
    ) -> None:
        if request.transport is None:
            raise Dropped
        self._transport, self._socket = request.transport, socket
        self._dialect, self._heartbeat = dialect, heartbeat
        self._silent = self._awaited = False
        self._watched = True
        self._stalled = asyncio.Event()

    def begin(self, ready: Ready, author: str, invocation_id: str) -> None:
        for message in self._dialect.begin(ready, author, invocation_id):
            self._write(message)

    async def receive(self) -> list[Item]:
        self._awaited = True
        message = await self._socket.receive()
        self._silent = self._awaited = False
        kind = message.type
        if kind is _TEXT or kind is _BINARY:
            return self._dialect.decode(message.data, binary=kind is _BINARY)
        if kind is WSMsgType.PING:
            with suppress(ConnectionError):
                await self._socket.pong(message.data)
            await self.drain()
        elif kind is WSMsgType.CLOSE:
            raise HungUp
        elif isinstance(message.data, WebSocketError):
            if message.data.code == WSCloseCode.MESSAGE_TOO_BIG:
                raise MessageTooBig(f"A message may take at most {MAX_MESSAGE_BYTES >> 20} MiB.")
            raise InvalidInput("The WebSocket framing is broken.")
        elif kind is not WSMsgType.PONG:
            raise Dropped
        return []

    def send(self, item: Frame | Event) -> bool:
        return self._write(self._dialect.encode(item))

    async def watch(self) -> None:
        try:
            while True:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._stalled.wait(), self._heartbeat)
                if self._stalled.is_set():
                    raise Stalled("The client stopped reading. Read messages as they arrive.")
                if self._silent:
                    raise Stalled("The client did not answer a ping.")
                # A pong cannot be expected while we ourselves are not reading.
                self._silent = self._awaited
                try:
                    await self._socket.ping()
                except ConnectionError:
                    raise Dropped from None
        finally:
            self._watched = False

    def _write(self, message: bytes) -> bool:
        """Frame a message as RFC 6455 says. aiohttp can do that only inside a coroutine."""
        if self._transport.is_closing() or self._socket.closed:
            return False  # The reader will find out how the connection ended.
        start, size = 0x82 if type(message) is Binary else 0x81, len(message)
        if size < 126:
            header = struct.pack("!BB", start, size)
        elif size < 2**16:
            header = struct.pack("!BBH", start, 126, size)
        else:
            header = struct.pack("!BBQ", start, 127, size)
        self._transport.write(header + message)
        return self._transport.get_write_buffer_size() > _MAX_UNSENT_BYTES

    async def drain(self) -> None:
        unsent, progress = self._transport.get_write_buffer_size(), monotonic()
        while self._watched and unsent > _MAX_UNSENT_BYTES and not self._transport.is_closing():
            await asyncio.sleep(0.01)
            before, unsent = unsent, self._transport.get_write_buffer_size()
            if unsent < before:
                progress = monotonic()
            elif monotonic() - progress > self._heartbeat:
                self._stalled.set()
