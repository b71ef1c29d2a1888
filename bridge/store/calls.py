"""Queries on the records of calls."""

import time

import sqlalchemy as sa

from callspan.protocols.errors import SessionNotFound
from callspan.protocols.records import CallNews, CallRecord

from .schema import calls, sessions
from .sessions import Session


def save(db: sa.Connection, session: int, record: CallRecord) -> CallNews:
    """Write a call's record. That counts as an update of its session."""
    touch = sessions.update().where(sessions.c.number == session).values(updated=time.time())
    last_event = db.scalar(touch.returning(sessions.c.last_event))
    if last_event is None:
        raise SessionNotFound
    now = {"body": record.encode().decode(), "live": record.status == "live"}
    if not db.execute(calls.update().where(calls.c.id == record.id).values(now)).rowcount:
        fixed = {"id": record.id, "app": record.app_name, "started": record.start_time}
        db.execute(calls.insert(), {**fixed, **now, "session": session, "after_event": last_event})
    return CallNews.of(record, last_event)


def cut_short(db: sa.Connection, call_id: str) -> CallNews | None:
    """Mark a call that no node holds any more, unless it has ended meanwhile."""
    owner = sa.select(calls.c.session).where(calls.c.id == call_id).scalar_subquery()
    # Locked in the order in which `save` locks, so that the two cannot deadlock.
    session = db.scalar(
        sa.select(sessions.c.number).where(sessions.c.number == owner).with_for_update()
    )
    body = db.scalar(sa.select(calls.c.body).where(calls.c.id == call_id, calls.c.live))
    if session is None or body is None:
        return None
    return save(db, session, CallRecord.model_validate_json(body).but(status="cut_short"))


def exists(db: sa.Connection, call_id: str) -> bool:
    return db.scalar(sa.select(calls.c.id).where(calls.c.id == call_id)) is not None


def live_ids(db: sa.Connection) -> list[str]:
    return list(db.scalars(sa.select(calls.c.id).where(calls.c.live)))


def live_in(db: sa.Connection, app: str) -> list[CallNews]:
    query = sa.select(calls.c.body, calls.c.after_event).where(calls.c.live, calls.c.app == app)
    rows = db.execute(query.order_by(calls.c.started))
    return [CallNews.of(CallRecord.model_validate_json(body), after) for body, after in rows]


def of_session(db: sa.Connection, session: Session) -> list[CallRecord]:
    query = sa.select(calls.c.body).where(calls.c.session == session.number)
    return [CallRecord.model_validate_json(b) for b in db.scalars(query.order_by(calls.c.started))]


def recent(db: sa.Connection, app: str, user: str | None, limit: int) -> list[CallRecord]:
    query = sa.select(calls.c.body).where(calls.c.app == app)
    if user is not None:
        query = query.join(sessions).where(sessions.c.user_id == user)
    newest = db.scalars(query.order_by(calls.c.started.desc()).limit(limit))
    return [CallRecord.model_validate_json(body) for body in newest]
