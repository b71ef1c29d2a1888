"""Live feeds as SSE bytes. What the hub does not bring, they fetch from the store."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import asynccontextmanager

from callspan.protocols import sse
from callspan.protocols.records import CallNews

from .hub import Hub, News, Subscription
from .sessions import EVENTS, Sessions, as_news, audio_topic, events_topic
from .store import calls
from .store.database import Database
from .store.sessions import Session, last_events

Chunks = AsyncGenerator[bytes]


class Feeds:
    def __init__(self, database: Database, sessions: Sessions, hub: Hub) -> None:
        self._database, self._sessions, self._hub = database, sessions, hub
        self._checked: dict[int, int] = {}

    @asynccontextmanager
    async def of_session(
        self, session: Session, *, after: int, audio: bool, on_overflow: Callable[[], None]
    ) -> AsyncIterator[Chunks]:
        """Give the stored events after a number, then live ones, each exactly once and in order."""
        topics = [events_topic(session), *([audio_topic(session)] if audio else [])]
        with self._hub.subscribe(topics, on_overflow) as subscription:
            # Read again now that we are subscribed, so that nothing falls in between.
            yield self._events(await self._sessions.find(session.number), after, subscription)

    @asynccontextmanager
    async def of_app(self, app: str, *, on_overflow: Callable[[], None]) -> AsyncIterator[Chunks]:
        """Give the app's running calls, then each start and end."""

        async def chunks() -> Chunks:
            listed = {news.call.id for news in running}
            yield b"".join(sse.encode(news.encode()) for news in running)
            while batch := await subscription.take():
                yield b"".join(news.message for news in batch if _started(news) not in listed)

        with self._hub.subscribe([_calls_topic(app)], on_overflow) as subscription:
            running = await self._database.run(calls.live_in, app)
            yield chunks()

    def announce(self, news: CallNews) -> None:
        self._hub.publish(_calls_topic(news.call.app_name), News(sse.encode(news.encode())))

    async def check(self) -> None:
        """Tell subscribers how far the store is, in case news from another node was lost."""
        topics = {int(t.removeprefix(EVENTS)): t for t in self._hub.topics if t.startswith(EVENTS)}
        latest = await self._database.run(last_events, list(topics)) if topics else {}
        for number, topic in topics.items():
            if number not in latest:
                self._hub.end(topic)
            elif latest[number] != self._checked.get(number):
                self._hub.deliver(topic, News(b"", latest[number]))
        self._checked = latest

    async def _events(self, session: Session, given: int, subscription: Subscription) -> Chunks:
        store, given = self._sessions.patient(), min(given, session.last_event)
        batch = [News(b"", session.last_event)]
        while batch:
            ready = []
            for message, number in batch:
                if number is None or (message and number == given + 1):
                    ready.append(message)
                elif number > given:
                    yield b"".join(ready)
                    ready = []
                    async for page in store.pages(session, after=given, through=number):
                        yield b"".join(as_news(stored).message for stored in page)
                given = max(given, number or 0)
            yield b"".join(ready)
            batch = await subscription.take()


def _calls_topic(app: str) -> str:
    return f"calls/{app}"


def _started(news: News) -> str | None:
    """Return the id of the call that has started, if that is the news."""
    message = sse.decode(news.message)
    assert message
    told = CallNews.model_validate_json(message.data)
    return told.call.id if told.type == "call_started" else None
