"""Sessions as the rest of the server uses them: stored first, then announced."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Sequence
from itertools import chain, repeat
from typing import TypeVar

from callspan.protocols import sse
from callspan.protocols.credentials import without_sign_in
from callspan.protocols.errors import Conflict, SessionNotFound
from callspan.protocols.events import USER, Actions, Event, new_id
from callspan.protocols.records import CallNews, CallRecord
from callspan.protocols.wire import Json

from .artifacts import Artifacts
from .hub import Hub, News
from .store import calls
from .store import sessions as queries
from .store.database import Queries
from .store.sessions import Session, SessionKey, StoredEvent
from .store.transaction import Transaction

T = TypeVar("T")

EVENTS = "events/"
# Events are read in pages, so that a long history does not hold up the database's thread.
_PAGE = 200


def events_topic(session: Session) -> str:
    return f"{EVENTS}{session.number}"


def audio_topic(session: Session) -> str:
    return f"audio/{session.number}"


class Sessions:
    def __init__(self, database: Queries, hub: Hub, artifacts: Artifacts) -> None:
        self._database, self._hub, self.artifacts = database, hub, artifacts

    def patient(self) -> "Sessions":
        """Return a view for one call or run, which keeps its order and waits out an outage."""
        return Sessions(self._database.patient(), self._hub, self.artifacts)

    async def create(
        self, key: SessionKey, state: Json | None = None, events: Sequence[Event] = ()
    ) -> Session:
        past = [event.signed(USER, f"e-{new_id()}") for event in events if not event.partial]
        return await self._database.run(queries.create, key, state or {}, past)

    async def find(self, key: SessionKey | int, *, create: bool = False) -> Session:
        try:
            return await self._database.run(queries.find, key)
        except SessionNotFound:
            if not create or isinstance(key, int):
                raise
        try:
            return await self.create(key)
        except Conflict:
            return await self.find(key)

    async def of_user(self, user: str, app: str | None = None) -> list[Session]:
        return await self._database.run(queries.of_user, user, app)

    async def with_id(self, session_id: str, user: str | None) -> list[Session]:
        return await self._database.run(queries.with_id, session_id, user)

    async def set_title(self, session: Session, title: str) -> None:
        await self._database.run(queries.set_title, session, title)

    async def set_metadata(self, session: Session, metadata: Json) -> None:
        await self._database.run(queries.set_metadata, session, metadata)

    async def audit(self, session: Session, request_id: str, action: str, body: Json) -> None:
        """Record what a client wants on file. No agent and no API ever reads it."""
        await self._database.run(queries.add_audit, session, request_id, action, body)

    async def patch(self, session: Session, delta: Json) -> Session:
        actions = Actions(state_delta=delta)
        await self.emit(session, Event(author=USER, invocation_id=f"p-{new_id()}", actions=actions))
        return await self.find(session.number)

    async def emit(self, session: Session, event: Event) -> None:
        """Publish a delta, or store a final event and then publish it."""
        topic = events_topic(session)
        if event.partial:
            if topic in self._hub.watched:
                self._hub.publish(topic, News(sse.encode(event.encode())))
            return

        event = without_sign_in(event)
        attempts = chain([queries.append], repeat(queries.append_again))
        await self._store(session, lambda db: (next(attempts)(db, session, event), None))

    async def emit_and_find(self, session: Session, event: Event) -> Session:
        """Store a final event, and return the session as it was just before."""

        def find_and_append(db: Transaction) -> tuple[StoredEvent, Session]:
            before = queries.find(db, session.number)
            return queries.append(db, session, without_sign_in(event)), before

        return await self._store(session, find_and_append)

    async def _store(
        self, session: Session, query: Callable[[Transaction], tuple[StoredEvent, T]]
    ) -> T:
        def announce(storing: asyncio.Future[tuple[StoredEvent, T]]) -> None:
            if not storing.exception() and (topic := events_topic(session)) in self._hub.watched:
                self._hub.publish(topic, as_news(storing.result()[0]))

        storing = self._database.run(query)
        storing.add_done_callback(announce)
        # Shielded, so that an event is never stored without being announced.
        return (await asyncio.shield(storing))[1]

    async def pages(
        self, session: Session, *, after: int = 0, through: int | None = None
    ) -> AsyncGenerator[list[StoredEvent]]:
        """Read stored events, by default those that the session had when it was found."""
        last = session.last_event if through is None else through
        for start in range(after, last, _PAGE):
            end = min(start + _PAGE, last)
            yield await self._database.run(queries.read_events, session, after=start, through=end)

    async def events(self, session: Session, *, after: int = 0) -> list[Event]:
        return [
            stored.parse() async for page in self.pages(session, after=after) for stored in page
        ]

    async def history(self, session: Session) -> list[Event]:
        """Return the events in which something was written, said or done."""
        return [event for event in await self.events(session) if event.parts or event.text]

    async def events_of(self, session: Session, invocation_id: str) -> list[Event]:
        rows = await self._database.run(queries.read_invocation, session, invocation_id)
        return [stored.parse() for stored in rows]

    async def save_call(self, session: Session, record: CallRecord) -> CallNews:
        return await self._database.run(calls.save, session.number, record.model_copy(deep=True))

    async def delete(self, session: Session) -> list[str]:
        """Delete a session and end its feeds. Return the ids of the calls that it had."""
        call_ids = await self._database.run(queries.delete, session)
        self._hub.end(events_topic(session))
        return call_ids


def as_news(stored: StoredEvent) -> News:
    return News(sse.encode(stored.body, stored.number), stored.number)
