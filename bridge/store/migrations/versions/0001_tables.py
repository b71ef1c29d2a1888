"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _session() -> sa.Column[int]:
    owner = sa.ForeignKey("callspan_sessions.number", ondelete="CASCADE")
    return sa.Column("session", sa.Integer, owner, nullable=False)


def _texts(*names: str, primary_key: bool = False) -> list[sa.Column[str]]:
    return [sa.Column(name, sa.Text, nullable=False, primary_key=primary_key) for name in names]


def _times(*names: str) -> list[sa.Column[float]]:
    return [sa.Column(name, sa.Double[float], nullable=False) for name in names]


def upgrade() -> None:
    op.create_table(
        "callspan_sessions",
        # Never reused, so nothing left over from a deleted session can reach its namesake.
        sa.Column("number", sa.Integer, primary_key=True),
        *_texts("app", "user_id", "id", "state"),
        sa.Column("last_event", sa.Integer, nullable=False),
        *_times("created", "updated"),
        sa.Column("title", sa.Text),
        sa.Column("metadata", sa.Text, nullable=False, server_default="{}"),
        sa.UniqueConstraint("user_id", "app", "id", name="callspan_sessions_key"),
        sqlite_autoincrement=True,
    )
    # `user:` keys, and under an empty user id `app:` keys.
    op.create_table(
        "callspan_shared_state", *_texts("app", "user_id", primary_key=True), *_texts("state")
    )
    op.create_table(
        "callspan_events",
        _session(),
        sa.Column("number", sa.Integer, nullable=False),
        *_texts("invocation_id", "body"),
        sa.PrimaryKeyConstraint("session", "number"),
    )
    op.create_table(
        "callspan_calls",
        *_texts("id", primary_key=True),
        _session(),
        *_texts("app", "body"),
        *_times("started"),
        sa.Column("live", sa.Boolean, nullable=False),
        # The session's newest event when the call began.
        sa.Column("after_event", sa.Integer, nullable=False),
    )
    op.create_index("callspan_calls_by_session", "callspan_calls", ["session"])
    op.create_index("callspan_calls_by_app", "callspan_calls", ["app", "started"])
    op.create_index("callspan_calls_by_live", "callspan_calls", ["live"])
    op.create_table(
        "callspan_artifacts",
        # A `user:` artifact has an empty session id, and an upload an empty app too.
        *_texts("app", "user_id", "session_id", "name", primary_key=True),
        sa.Column("version", sa.Integer, primary_key=True, autoincrement=False),
        *_texts("blob", "body"),
        *_times("created"),
    )
    op.create_table(
        "callspan_keys",
        *_texts("id", primary_key=True),
        *_texts("hash", "user_id"),
        sa.Column("service", sa.Boolean, nullable=False),
        *_times("created"),
        sa.Column("revoked", sa.Double),
    )
    op.create_table("callspan_secrets", *_texts("name", primary_key=True), *_texts("value"))
    op.create_table(
        "callspan_audit",
        _session(),
        *_times("at"),
        *_texts("request_id", "action", "body"),
    )
    op.create_index("callspan_audit_by_session", "callspan_audit", ["session"])
