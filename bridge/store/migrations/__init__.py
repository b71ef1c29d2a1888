"""Alembic migrations. Each is numbered, and `schema.VERSION` names the newest."""
