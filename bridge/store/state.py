"""Session state. A key's prefix says who shares it, and `temp:` keys are never stored."""

import pydantic_core
import sqlalchemy as sa

from callspan.protocols.errors import TooLarge
from callspan.protocols.wire import Json

from .engines import insert_unless_present
from .schema import sessions, shared_state

MAX_STATE_BYTES = 4 * 2**20
_EVERY_USER = ""

_SHARED = sa.select(shared_state.c.state).where(
    shared_state.c.app == sa.bindparam("app"),
    shared_state.c.user_id.in_([sa.bindparam("user"), sa.literal(_EVERY_USER)]),
)


def storable(delta: Json) -> Json:
    return {key: value for key, value in delta.items() if not key.startswith("temp:")}


def read(db: sa.Connection, app: str, user: str, own: str) -> Json:
    """Join a session's own state with what its app and its user share."""
    shared = db.scalars(_SHARED, {"app": app, "user": user})
    return {k: v for text in (*shared, own) for k, v in pydantic_core.from_json(text).items()}


def update(db: sa.Connection, session: int, app: str, user: str, delta: Json) -> None:
    """Replace these top-level keys, each in its scope."""
    own = storable(delta)
    for prefix, owner in (("app:", _EVERY_USER), ("user:", user)):
        if shared := {key: own.pop(key) for key in list(own) if key.startswith(prefix)}:
            insert_unless_present(db, shared_state, app=app, user_id=owner, state="{}")
            row = (shared_state.c.app == app) & (shared_state.c.user_id == owner)
            _merge(db, shared_state, row, shared)
    if own:
        _merge(db, sessions, sessions.c.number == session, own)


def _merge(db: sa.Connection, table: sa.Table, row: sa.ColumnElement[bool], delta: Json) -> None:
    before = db.execute(sa.select(table.c.state).where(row).with_for_update()).scalar_one()
    after = pydantic_core.to_json(pydantic_core.from_json(before) | delta, inf_nan_mode="null")
    if len(after) > MAX_STATE_BYTES:
        raise TooLarge(f"State may take at most {MAX_STATE_BYTES >> 20} MiB in each scope.")
    db.execute(table.update().where(row).values(state=after.decode()))
