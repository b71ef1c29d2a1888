"""Queries on sessions and their events."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pydantic_core
import sqlalchemy as sa

from callspan.protocols.errors import Conflict, SessionNotFound
from callspan.protocols.events import Event
from callspan.protocols.wire import Json

from . import state
from .schema import audit, calls, events, sessions


class SessionKey(NamedTuple):
    app: str
    user: str
    id: str


@dataclass(frozen=True, slots=True)
class Session:
    """A session as it was when it was read, without its events."""

    number: int
    key: SessionKey
    title: str | None
    metadata: Json
    state: Json
    last_event: int
    created: float
    updated: float


class StoredEvent(NamedTuple):
    number: int
    body: bytes

    def parse(self) -> Event:
        return Event.model_validate_json(self.body)


# Statements on the path of every turn are built once.
_HAS_KEY = sa.and_(
    sessions.c.app == sa.bindparam("app"),
    sessions.c.user_id == sa.bindparam("user"),
    sessions.c.id == sa.bindparam("id"),
)
_BY_KEY = sessions.select().where(_HAS_KEY)
_BY_NUMBER = sessions.select().where(sessions.c.number == sa.bindparam("number"))
_NEXT_EVENT = (
    sessions.update()
    .where(sessions.c.number == sa.bindparam("session"))
    .values(last_event=sessions.c.last_event + 1, updated=sa.bindparam("now"))
    .returning(sessions.c.last_event)
)
_ADD_EVENT = events.insert()


def create(db: sa.Connection, key: SessionKey, initial: Json, past: Sequence[Event]) -> Session:
    now = time.time()
    row = {"app": key.app, "user_id": key.user, "id": key.id, "state": "{}", "last_event": 0}
    try:
        db.execute(sessions.insert(), {**row, "created": now, "updated": now})
    except sa.exc.IntegrityError:
        raise Conflict(f"Session already exists: {key.id}") from None
    session = find(db, key)
    state.update(db, session.number, key.app, key.user, initial)
    for event in past:
        append(db, session, event)
    return find(db, key)


def find(db: sa.Connection, key: SessionKey | int) -> Session:
    """Look a session up by its key or by its number."""
    if isinstance(key, int):
        row = db.execute(_BY_NUMBER, {"number": key}).first()
    else:
        row = db.execute(_BY_KEY, key._asdict()).first()
    if row is None:
        raise SessionNotFound
    return _session(db, row)


def of_user(db: sa.Connection, user: str, app: str | None) -> list[Session]:
    """List a user's sessions, in one app or in all, the oldest update first."""
    query = sessions.select().where(sessions.c.user_id == user).order_by(sessions.c.updated)
    if app is not None:
        query = query.where(sessions.c.app == app)
    return [_session(db, row) for row in db.execute(query).all()]


def with_id(db: sa.Connection, session_id: str, user: str | None) -> list[Session]:
    """List the sessions that have an id, of one user or of all."""
    query = sessions.select().where(sessions.c.id == session_id)
    if user is not None:
        query = query.where(sessions.c.user_id == user)
    return [_session(db, row) for row in db.execute(query).all()]


def idle_since(db: sa.Connection, moment: float) -> list[SessionKey]:
    """List some sessions that have had no event and no call since then."""
    in_call = sa.select(calls.c.session).where(calls.c.live)
    query = sa.select(sessions.c.app, sessions.c.user_id, sessions.c.id).limit(500)
    rows = db.execute(query.where(sessions.c.updated < moment, sessions.c.number.not_in(in_call)))
    return [SessionKey(*row) for row in rows]


def last_events(db: sa.Connection, numbers: list[int]) -> dict[int, int]:
    query = sa.select(sessions.c.number, sessions.c.last_event)
    return dict(db.execute(query.where(sessions.c.number.in_(numbers))).all())


def set_title(db: sa.Connection, session: Session, title: str) -> None:
    db.execute(sessions.update().where(sessions.c.number == session.number).values(title=title))


def set_metadata(db: sa.Connection, session: Session, metadata: Json) -> None:
    text = pydantic_core.to_json(metadata, inf_nan_mode="null").decode()
    db.execute(sessions.update().where(sessions.c.number == session.number).values(metadata=text))


def add_audit(
    db: sa.Connection, session: Session, request_id: str, action: str, body: Json
) -> None:
    row = {"session": session.number, "at": time.time(), "request_id": request_id, "action": action}
    db.execute(audit.insert(), {**row, "body": pydantic_core.to_json(body).decode()})


def delete(db: sa.Connection, session: Session) -> list[str]:
    """Delete a session, and return the ids of the calls that it had."""
    had = list(db.scalars(sa.select(calls.c.id).where(calls.c.session == session.number)))
    db.execute(sessions.delete().where(sessions.c.number == session.number))
    return had


def append(db: sa.Connection, session: Session, event: Event) -> StoredEvent:
    """Add an event to the history, and apply its state change."""
    number = db.scalar(_NEXT_EVENT, {"session": session.number, "now": time.time()})
    if number is None:
        raise SessionNotFound
    if delta := event.actions.state_delta:
        state.update(db, session.number, session.key.app, session.key.user, delta)
        event = event.but(actions=event.actions.but(state_delta=state.storable(delta)))
    body = event.encode()
    row = {"session": session.number, "number": number, "invocation_id": event.invocation_id}
    db.execute(_ADD_EVENT, {**row, "body": body.decode()})
    return StoredEvent(number, body)


def append_again(db: sa.Connection, session: Session, event: Event) -> StoredEvent:
    """Repeat an `append` whose connection broke, and whose commit may have gone through."""
    for stored in read_events(db, session, after=find(db, session.number).last_event - 100):
        if (found := stored.parse()).id == event.id and found.timestamp == event.timestamp:
            return stored
    return append(db, session, event)


def read_events(
    db: sa.Connection,
    session: Session,
    *,
    after: int = 0,
    through: int | None = None,
    invocation_id: str | None = None,
) -> list[StoredEvent]:
    query = sa.select(events.c.number, events.c.body).order_by(events.c.number)
    query = query.where(events.c.session == session.number, events.c.number > after)
    if through is not None:
        query = query.where(events.c.number <= through)
    if invocation_id is not None:
        query = query.where(events.c.invocation_id == invocation_id)
    return [StoredEvent(number, body.encode()) for number, body in db.execute(query)]


def _session(db: sa.Connection, row: sa.Row[*tuple[Any, ...]]) -> Session:
    key = SessionKey(row.app, row.user_id, row.id)
    merged = state.read(db, row.app, row.user_id, row.state)
    metadata = pydantic_core.from_json(row.metadata)
    return Session(
        row.number, key, row.title, metadata, merged, row.last_event, row.created, row.updated
    )
