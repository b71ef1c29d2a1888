"""Queries on sessions and their events."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pydantic_core

from callspan.protocols.errors import Conflict, SessionNotFound
from callspan.protocols.events import Event
from callspan.protocols.wire import Json

from . import state
from .transaction import Transaction, marks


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


def create(db: Transaction, key: SessionKey, initial: Json, past: Sequence[Event]) -> Session:
    now = time.time()
    row = {"app": key.app, "user_id": key.user, "id": key.id, "state": "{}", "last_event": 0}
    if not db.insert("callspan_sessions", **row, created=now, updated=now):
        raise Conflict(f"Session already exists: {key.id}")
    session = find(db, key)
    state.update(db, session.number, key.app, key.user, initial)
    for event in past:
        append(db, session, event)
    return find(db, key)


def find(db: Transaction, key: SessionKey | int) -> Session:
    """Look a session up by its key or by its number."""
    if isinstance(key, int):
        found = _where(db, number=key)
    else:
        found = _where(db, app=key.app, user_id=key.user, id=key.id)
    if not found:
        raise SessionNotFound
    return found[0]


def of_user(db: Transaction, user: str, app: str | None) -> list[Session]:
    """List a user's sessions, in one app or in all, the oldest update first."""
    return _where(db, user_id=user, app=app)


def with_id(db: Transaction, session_id: str, user: str | None) -> list[Session]:
    """List the sessions that have an id, of one user or of all."""
    return _where(db, id=session_id, user_id=user)


def idle_since(db: Transaction, moment: float) -> list[SessionKey]:
    """List some sessions that have had no event and no call since then."""
    sql = """SELECT app, user_id, id FROM callspan_sessions WHERE updated < ?
             AND number NOT IN (SELECT session FROM callspan_calls WHERE live) LIMIT 500"""
    return list(map(SessionKey._make, db.rows(sql, moment)))


def last_events(db: Transaction, numbers: list[int]) -> dict[int, int]:
    sql = (
        f"SELECT number, last_event FROM callspan_sessions WHERE number IN ({marks(len(numbers))})"
    )
    return dict(db.rows(sql, *numbers))


def set_title(db: Transaction, session: Session, title: str) -> None:
    db.change("UPDATE callspan_sessions SET title = ? WHERE number = ?", title, session.number)


def set_metadata(db: Transaction, session: Session, metadata: Json) -> None:
    text = pydantic_core.to_json(metadata, inf_nan_mode="null").decode()
    db.change("UPDATE callspan_sessions SET metadata = ? WHERE number = ?", text, session.number)


def add_audit(db: Transaction, session: Session, request_id: str, action: str, body: Json) -> None:
    row = {"session": session.number, "at": time.time(), "request_id": request_id, "action": action}
    db.insert("callspan_audit", **row, body=pydantic_core.to_json(body).decode())


def delete(db: Transaction, session: Session) -> list[str]:
    """Delete a session, and return the ids of the calls that it had."""
    had = db.column("SELECT id FROM callspan_calls WHERE session = ?", session.number)
    db.change("DELETE FROM callspan_sessions WHERE number = ?", session.number)
    return had


def touch(db: Transaction, session: int, new_events: int = 0) -> int:
    """Mark a session as updated, which locks it, and return the number of its newest event."""
    sql = """UPDATE callspan_sessions SET updated = ?, last_event = last_event + ?
             WHERE number = ? RETURNING last_event"""
    if (last_event := db.value(sql, time.time(), new_events, session)) is None:
        raise SessionNotFound
    return int(last_event)


def append(db: Transaction, session: Session, event: Event) -> StoredEvent:
    """Add an event to the history, and apply its state change."""
    number = touch(db, session.number, new_events=1)
    if delta := event.actions.state_delta:
        state.update(db, session.number, session.key.app, session.key.user, delta)
        event = event.but(actions=event.actions.but(state_delta=state.storable(delta)))
    body = event.encode()
    row = {"session": session.number, "number": number, "invocation_id": event.invocation_id}
    db.insert("callspan_events", **row, body=body.decode())
    return StoredEvent(number, body)


def append_again(db: Transaction, session: Session, event: Event) -> StoredEvent:
    """Repeat an `append` whose connection broke, and whose commit may have gone through."""
    last = touch(db, session.number)
    for stored in read_events(db, session, after=last - 100, through=last):
        if (found := stored.parse()).id == event.id and found.timestamp == event.timestamp:
            return stored
    return append(db, session, event)


def read_events(
    db: Transaction, session: Session, *, after: int, through: int
) -> list[StoredEvent]:
    return _events(db, session, "number > ? AND number <= ?", after, through)


def read_invocation(db: Transaction, session: Session, invocation_id: str) -> list[StoredEvent]:
    return _events(db, session, "invocation_id = ?", invocation_id)


def _events(db: Transaction, session: Session, which: str, *values: object) -> list[StoredEvent]:
    sql = f"SELECT number, body FROM callspan_events WHERE session = ? AND {which} ORDER BY number"
    return [StoredEvent(n, body.encode()) for n, body in db.rows(sql, session.number, *values)]


def _where(db: Transaction, **wanted: object) -> list[Session]:
    """A column that is given as None may have any value."""
    wanted = {column: value for column, value in wanted.items() if value is not None}
    sql = f"""SELECT number, app, user_id, id, title, metadata, state, last_event, created, updated
              FROM callspan_sessions WHERE {" AND ".join(f"{column} = ?" for column in wanted)}
              ORDER BY updated"""
    return [
        Session(
            number,
            SessionKey(app, user, session_id),
            title,
            pydantic_core.from_json(metadata),
            state.read(db, app, user, own),
            *rest,
        )
        for number, app, user, session_id, title, metadata, own, *rest in db.rows(
            sql, *wanted.values()
        )
    ]
