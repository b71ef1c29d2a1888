"""A small asynchronous client for a callspan server."""

import asyncio
import json
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import TYPE_CHECKING, Any, Self

import aiohttp
from yarl import URL

from callspan.audio.frame import Frame
from callspan.audio.resample import Resampler
from callspan.protocols import sse
from callspan.protocols.events import USER, Event, Signal
from callspan.protocols.live import SUBPROTOCOL, Ready
from callspan.protocols.records import CallNews, CallRecord
from callspan.protocols.wire import Json

if TYPE_CHECKING:
    from websockets.asyncio.client import ClientConnection

DEFAULT_URL = "http://127.0.0.1:8000"

_SIGNALS = {
    Signal.ACTIVITY_START: '{"activity_start":{}}',
    Signal.ACTIVITY_END: '{"activity_end":{}}',
    Signal.AUDIO_STREAM_END: '{"audio_stream_end":true}',
    Signal.CLOSE: '{"close":true}',
}


class ClientError(Exception):
    """The server refused a request, or could not be reached. `status` is None if the latter."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class CallClosed(ClientError):
    """A call's socket is closed."""

    def __init__(self, code: int, reason: str) -> None:
        super().__init__(f"The call closed with {code}: {reason or 'no reason given'}")
        self.code, self.reason = code, reason


class LiveCall:
    """The caller's end of a call. Iterate over it for the agent's frames and events."""

    def __init__(self, socket: "ClientConnection", ready: Ready) -> None:
        self._socket, self.ready = socket, ready
        self._resampler = Resampler(ready.input_rate)

    async def send(self, item: Frame | Signal | str) -> None:
        """Send audio at any rate, a signal or a typed message."""
        with _closing():
            if isinstance(item, Frame):
                await self._socket.send(self._resampler.push(item).pcm)
            elif isinstance(item, Signal):
                if tail := self._resampler.flush().pcm:
                    await self._socket.send(tail)
                await self._socket.send(_SIGNALS[item])
            else:
                await self._socket.send(json.dumps({"content": {"parts": [{"text": item}]}}))

    async def receive(self) -> Frame | Event:
        with _closing():
            message = await self._socket.recv()
        if isinstance(message, bytes):
            return Frame.from_pcm(message, self.ready.output_rate)
        return Event.model_validate_json(message)

    async def __aiter__(self) -> AsyncIterator[Frame | Event]:
        try:
            while True:
                yield await self.receive()
        except CallClosed as closed:
            if closed.code != 1000:
                raise


class Client:
    """Use it in `async with`. It acts as one user."""

    def __init__(self, url: str = DEFAULT_URL, *, user: str = USER) -> None:
        self.user = user
        try:
            self.url = URL(url if "://" in url else f"http://{url}")
        except ValueError:
            self.url = URL()
        if self.url.scheme not in ("http", "https") or not self.url.host:
            raise ClientError(f"{url!r} is no server address. Write one like {DEFAULT_URL}.")

    async def __aenter__(self) -> Self:
        timeout = aiohttp.ClientTimeout(sock_connect=10, sock_read=120)
        self._http = aiohttp.ClientSession(timeout=timeout, connector=aiohttp.TCPConnector(limit=0))
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._http.close()

    async def apps(self) -> list[str]:
        return list(await self._json("GET", self.url / "list-apps"))

    async def create_session(self, app: str, session: str | None = None) -> str:
        """Create a session unless it exists, and return its id."""
        try:
            return str(
                (await self._json("POST", self._sessions(app), {"sessionId": session}))["id"]
            )
        except ClientError as error:
            if error.status != 409 or session is None:
                raise
            return session

    async def sessions(self, app: str) -> list[Json]:
        return list(await self._json("GET", self._sessions(app)))

    async def run(self, app: str, session: str, text: str) -> list[Event]:
        """Send one text, and return the answer's events."""
        body = {"appName": app, "userId": self.user, "sessionId": session}
        message = {"newMessage": {"parts": [{"text": text}]}}
        return [Event.parse(e) for e in await self._json("POST", self.url / "run", body | message)]

    async def calls(self, app: str, session: str) -> list[CallRecord]:
        found = await self._json("GET", self._sessions(app) / session / "calls")
        return [CallRecord.parse(call) for call in found]

    async def download(self, app: str, session: str, call: str, name: str) -> AsyncGenerator[bytes]:
        """Give the bytes of a call's `recording.wav` or `transcript.json`, and so on."""
        async with self._request(
            "GET", self._sessions(app) / session / "calls" / call / name
        ) as got:
            async for chunk in got.content.iter_any():
                yield chunk

    async def follow(
        self, app: str, session: str, *, after: int = 0, user: str | None = None
    ) -> AsyncGenerator[tuple[int | None, Event]]:
        """Give a session's stored events with their numbers, then live ones. Deltas have none."""
        url = self._sessions(app, user) / session / "events"
        async for message in self._stream(url % {"after": after}):
            yield message.number, Event.model_validate_json(message.data)

    async def follow_app(self, app: str) -> AsyncGenerator[CallNews]:
        async for message in self._stream(self.url / "apps" / app / "events"):
            yield CallNews.model_validate_json(message.data)

    @asynccontextmanager
    async def call(
        self,
        app: str,
        session: str,
        *,
        modalities: Sequence[str] = ("AUDIO",),
        input_rate: int = 16_000,
        output_rate: int = 24_000,
    ) -> AsyncIterator[LiveCall]:
        from websockets import Subprotocol, WebSocketException
        from websockets.asyncio.client import connect

        url = (self.url / "run_live").with_scheme("wss" if self.url.scheme == "https" else "ws")
        url %= {"app_name": app, "user_id": self.user, "session_id": session}
        url %= {"modalities": modalities, "input_rate": input_rate, "output_rate": output_rate}
        try:
            socket = await connect(
                str(url),
                subprotocols=[Subprotocol(SUBPROTOCOL)],
                compression=None,
                max_size=None,
                # A server that is still loading its models may leave our pings unread.
                ping_timeout=None,
                proxy=None,
            )
        except (OSError, WebSocketException) as error:
            raise self._unreachable() from error
        try:
            if socket.subprotocol != SUBPROTOCOL:
                raise ClientError(f"{self.url} is not a callspan server. Check the address.")
            with _closing():
                ready = Ready.parse(json.loads(await socket.recv())["ready"])
            yield LiveCall(socket, ready)
        finally:
            await _hang_up(socket)

    def _sessions(self, app: str, user: str | None = None) -> URL:
        return self.url / "apps" / app / "users" / (user or self.user) / "sessions"

    def _unreachable(self) -> ClientError:
        return ClientError(f"Cannot reach {self.url}. Start the server with 'callspan serve'.")

    @asynccontextmanager
    async def _request(
        self, method: str, url: URL, body: Any = None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        try:
            async with self._http.request(method, url, json=body) as response:
                if not response.ok:
                    is_json = response.content_type == "application/json"
                    detail = (await response.json()).get("detail") if is_json else None
                    raise ClientError(str(detail or response.reason), response.status)
                yield response
        except (aiohttp.ClientError, TimeoutError) as error:
            raise self._unreachable() from error

    async def _json(self, method: str, url: URL, body: Any = None) -> Any:
        async with self._request(method, url, body) as response:
            return await response.json()

    async def _stream(self, url: URL) -> AsyncGenerator[sse.Message]:
        async with self._request("GET", url) as response:
            rest = b""
            async for chunk in response.content.iter_any():
                *blocks, rest = (rest + chunk).split(b"\n\n")
                for message in filter(None, map(sse.decode, blocks)):
                    yield message


@contextmanager
def _closing() -> Iterator[None]:
    from websockets import ConnectionClosed

    try:
        yield
    except ConnectionClosed as closed:
        if closed.rcvd is None:
            raise CallClosed(1006, "the connection was lost") from None
        raise CallClosed(closed.rcvd.code, closed.rcvd.reason) from None


async def _hang_up(socket: "ClientConnection") -> None:
    """Close while reading on, for unread audio would keep the server's answer from arriving."""
    closing = asyncio.create_task(socket.close())
    with suppress(CallClosed), _closing():
        async for _ in socket:
            pass
    await closing
