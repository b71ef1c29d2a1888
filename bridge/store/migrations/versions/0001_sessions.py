"""Sessions with their state, events and calls."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _session() -> sa.Column[int]:
    owner = sa.ForeignKey("callspan_sessions.number", ondelete="CASCADE")
    return sa.Column("session", sa.Integer, owner, nullable=False)


def upgrade() -> None:
    op.create_table(
        "callspan_sessions",
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("app", sa.Text, nullable=False),
        sa.Column("user_id", sa.Text, nullable=False),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("last_event", sa.Integer, nullable=False),
        sa.Column("created", sa.Double, nullable=False),
        sa.Column("updated", sa.Double, nullable=False),
        sa.UniqueConstraint("user_id", "app", "id", name="callspan_sessions_key"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "callspan_shared_state",
        sa.Column("app", sa.Text, primary_key=True),
        sa.Column("user_id", sa.Text, primary_key=True),
        sa.Column("state", sa.Text, nullable=False),
    )
    op.create_table(
        "callspan_events",
        _session(),
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("invocation_id", sa.Text, nullable=False),
        sa.Column("body", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("session", "number"),
    )
    op.create_table(
        "callspan_calls",
        sa.Column("id", sa.Text, primary_key=True),
        _session(),
        sa.Column("started", sa.Double, nullable=False),
        sa.Column("body", sa.Text, nullable=False),
    )
    op.create_index("callspan_calls_by_session", "callspan_calls", ["session"])
