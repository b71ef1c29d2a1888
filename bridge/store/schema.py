"""The tables as the newest migration leaves them. A test holds the two together."""

import sqlalchemy as sa

VERSION = "0001"
VERSION_TABLE = "callspan_version"

metadata = sa.MetaData()


def _session() -> sa.Column[int]:
    owner = sa.ForeignKey("callspan_sessions.number", ondelete="CASCADE")
    return sa.Column("session", sa.Integer, owner, nullable=False)


sessions = sa.Table(
    "callspan_sessions",
    metadata,
    # Never reused, so nothing left over from a deleted session can reach its namesake.
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("app", sa.Text, nullable=False),
    sa.Column("user_id", sa.Text, nullable=False),
    sa.Column("id", sa.Text, nullable=False),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("last_event", sa.Integer, nullable=False),
    sa.Column("created", sa.Double, nullable=False),
    sa.Column("updated", sa.Double, nullable=False),
    sa.Column("title", sa.Text),
    sa.Column("metadata", sa.Text, nullable=False, server_default="{}"),
    sa.UniqueConstraint("user_id", "app", "id", name="callspan_sessions_key"),
    sqlite_autoincrement=True,
)

# `user:` keys, and under an empty user id `app:` keys.
shared_state = sa.Table(
    "callspan_shared_state",
    metadata,
    sa.Column("app", sa.Text, primary_key=True),
    sa.Column("user_id", sa.Text, primary_key=True),
    sa.Column("state", sa.Text, nullable=False),
)

events = sa.Table(
    "callspan_events",
    metadata,
    _session(),
    sa.Column("number", sa.Integer, nullable=False),
    sa.Column("invocation_id", sa.Text, nullable=False),
    sa.Column("body", sa.Text, nullable=False),
    sa.PrimaryKeyConstraint("session", "number"),
)

calls = sa.Table(
    "callspan_calls",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    _session(),
    sa.Column("app", sa.Text, nullable=False),
    sa.Column("body", sa.Text, nullable=False),
    sa.Column("started", sa.Double, nullable=False),
    sa.Column("live", sa.Boolean, nullable=False),
    # The session's newest event when the call began.
    sa.Column("after_event", sa.Integer, nullable=False),
    sa.Index("callspan_calls_by_session", "session"),
    sa.Index("callspan_calls_by_app", "app", "started"),
    sa.Index("callspan_calls_by_live", "live"),
)

artifacts = sa.Table(
    "callspan_artifacts",
    metadata,
    # A `user:` artifact has an empty session id, and an upload an empty app too.
    sa.Column("app", sa.Text, primary_key=True),
    sa.Column("user_id", sa.Text, primary_key=True),
    sa.Column("session_id", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("version", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("blob", sa.Text, nullable=False),
    sa.Column("body", sa.Text, nullable=False),
    sa.Column("created", sa.Double, nullable=False),
)

keys = sa.Table(
    "callspan_keys",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("hash", sa.Text, nullable=False),
    sa.Column("user_id", sa.Text, nullable=False),
    sa.Column("service", sa.Boolean, nullable=False),
    sa.Column("created", sa.Double, nullable=False),
    sa.Column("revoked", sa.Double),
)

secrets = sa.Table(
    "callspan_secrets",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("value", sa.Text, nullable=False),
)

audit = sa.Table(
    "callspan_audit",
    metadata,
    _session(),
    sa.Column("at", sa.Double, nullable=False),
    sa.Column("request_id", sa.Text, nullable=False),
    sa.Column("action", sa.Text, nullable=False),
    sa.Column("body", sa.Text, nullable=False),
    sa.Index("callspan_audit_by_session", "session"),
)
