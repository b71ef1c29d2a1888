"""Queries on API keys and the signing secret. A revoked key stays, so the server stays locked."""

import time
from secrets import token_hex
from typing import NamedTuple

import sqlalchemy as sa

from .engines import insert_unless_present
from .schema import keys, secrets


class Key(NamedTuple):
    id: str
    hash: str
    user_id: str
    service: bool
    created: float
    revoked: float | None = None


_ANY = sa.select(keys.c.id).limit(1)
_BY_ID = keys.select().where(keys.c.id == sa.bindparam("id"))


def add(db: sa.Connection, key: Key) -> None:
    db.execute(keys.insert(), key._asdict())


def any_exist(db: sa.Connection) -> bool:
    return db.scalar(_ANY) is not None


def find(db: sa.Connection, key_id: str) -> Key | None:
    row = db.execute(_BY_ID, {"id": key_id}).first()
    return Key(*row) if row else None


def every(db: sa.Connection) -> list[Key]:
    return [Key(*row) for row in db.execute(keys.select().order_by(keys.c.created))]


def revoked_ids(db: sa.Connection) -> set[str]:
    return set(db.scalars(sa.select(keys.c.id).where(keys.c.revoked.is_not(None))))


def revoke(db: sa.Connection, key_id: str) -> bool:
    when = sa.func.coalesce(keys.c.revoked, time.time())
    return bool(db.execute(keys.update().where(keys.c.id == key_id).values(revoked=when)).rowcount)


def signing_secret(db: sa.Connection) -> str:
    insert_unless_present(db, secrets, name="signing", value=token_hex(32))
    return str(db.scalar(sa.select(secrets.c.value).where(secrets.c.name == "signing")))
