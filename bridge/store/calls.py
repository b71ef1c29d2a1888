"""Queries on the records of calls."""

from contextlib import suppress

from callspan.protocols.errors import SessionNotFound
from callspan.protocols.records import CallNews, CallRecord

from .sessions import Session, touch
from .transaction import Transaction

_parse = CallRecord.model_validate_json


def save(db: Transaction, session: int, record: CallRecord) -> CallNews:
    """Write a call's record. That counts as an update of its session."""
    last_event, body, live = touch(db, session), record.encode().decode(), record.status == "live"
    if not db.change(
        "UPDATE callspan_calls SET body = ?, live = ? WHERE id = ?", body, live, record.id
    ):
        row = {"id": record.id, "session": session, "app": record.app_name, "body": body}
        db.insert(
            "callspan_calls", **row, started=record.start_time, live=live, after_event=last_event
        )
    return CallNews.of(record, last_event)


def cut_short(db: Transaction, call_id: str) -> CallNews | None:
    """Mark a call that no node holds any more, unless it has ended meanwhile."""
    session = db.value("SELECT session FROM callspan_calls WHERE id = ?", call_id)
    with suppress(SessionNotFound):
        touch(db, session or 0)  # Its lock keeps the call from ending between our two steps.
        if body := db.value("SELECT body FROM callspan_calls WHERE id = ? AND live", call_id):
            return save(db, session, _parse(body).but(status="cut_short"))
    return None


def exists(db: Transaction, call_id: str) -> bool:
    return bool(db.value("SELECT 1 FROM callspan_calls WHERE id = ?", call_id))


def live_ids(db: Transaction) -> list[str]:
    return db.column("SELECT id FROM callspan_calls WHERE live = TRUE")


def live_in(db: Transaction, app: str) -> list[CallNews]:
    sql = "SELECT body, after_event FROM callspan_calls WHERE live AND app = ? ORDER BY started"
    return [CallNews.of(_parse(body), after) for body, after in db.rows(sql, app)]


def of_session(db: Transaction, session: Session) -> list[CallRecord]:
    sql = "SELECT body FROM callspan_calls WHERE session = ? ORDER BY started"
    return list(map(_parse, db.column(sql, session.number)))


def recent(db: Transaction, app: str, user: str | None, limit: int) -> list[CallRecord]:
    sql = """SELECT c.body FROM callspan_calls c JOIN callspan_sessions s ON s.number = c.session
             WHERE c.app = ? AND s.user_id = coalesce(?, s.user_id)
             ORDER BY c.started DESC LIMIT ?"""
    return list(map(_parse, db.column(sql, app, user, limit)))
