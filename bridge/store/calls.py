"""Queries on the records of calls."""

import sqlalchemy as sa

from callspan.protocols.records import CallRecord

from . import schema, sessions
from .schema import calls
from .sessions import Session


def save(db: sa.Connection, session: Session, record: CallRecord) -> int:
    """Write a call's record, and return the number of the session's newest event."""
    last_event = sessions.find(db, session.number).last_event
    body = record.encode().decode()
    if not db.execute(calls.update().where(calls.c.id == record.id).values(body=body)).rowcount:
        row = {"id": record.id, "session": session.number, "started": record.start_time}
        db.execute(calls.insert(), {**row, "body": body})
    return last_event


def of_session(db: sa.Connection, session: Session) -> list[CallRecord]:
    query = sa.select(calls.c.body).where(calls.c.session == session.number)
    return [CallRecord.model_validate_json(b) for b in db.scalars(query.order_by(calls.c.started))]


def recent(db: sa.Connection, app: str, user: str | None, limit: int) -> list[CallRecord]:
    owner = schema.sessions.c
    query = sa.select(calls.c.body).join(schema.sessions).where(owner.app == app)
    if user is not None:
        query = query.where(owner.user_id == user)
    newest = db.scalars(query.order_by(calls.c.started.desc()).limit(limit))
    return [CallRecord.model_validate_json(body) for body in newest]
