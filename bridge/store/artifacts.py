"""Queries on the versions of artifacts. Their bytes are blobs."""

from typing import NamedTuple

import sqlalchemy as sa

from callspan.protocols.records import ArtifactVersion

from .engines import insert_unless_present
from .schema import artifacts
from .sessions import SessionKey


class Stored(NamedTuple):
    version: ArtifactVersion
    blob: str


def _in(scope: SessionKey, name: str | None = None) -> sa.ColumnElement[bool]:
    c = artifacts.c
    here = (c.app == scope.app) & (c.user_id == scope.user) & (c.session_id == scope.id)
    return here if name is None else here & (c.name == name)


def add(db: sa.Connection, scope: SessionKey, name: str, new: Stored) -> ArtifactVersion:
    """Store the next version, whatever number `new` has."""
    row = {"app": scope.app, "user_id": scope.user, "session_id": scope.id, "name": name}
    while True:  # Another node may take the number first.
        last = db.scalar(sa.select(sa.func.max(artifacts.c.version)).where(_in(scope, name)))
        version = new.version.but(version=0 if last is None else last + 1)
        content = {"blob": new.blob, "body": version.encode().decode()}
        if insert_unless_present(
            db, artifacts, **row, **content, version=version.version, created=version.create_time
        ):
            return version


def versions(db: sa.Connection, scope: SessionKey, name: str) -> list[Stored]:
    query = sa.select(artifacts.c.body, artifacts.c.blob).where(_in(scope, name))
    rows = db.execute(query.order_by(artifacts.c.version))
    return [Stored(ArtifactVersion.model_validate_json(body), blob) for body, blob in rows]


def names(db: sa.Connection, *scopes: SessionKey) -> list[str]:
    query = sa.select(artifacts.c.name).distinct().where(sa.or_(*map(_in, scopes)))
    return sorted(db.scalars(query))


def delete(db: sa.Connection, scope: SessionKey, name: str | None) -> list[str]:
    """Delete one artifact or all of a scope, and return their blobs."""
    return list(db.scalars(artifacts.delete().where(_in(scope, name)).returning(artifacts.c.blob)))


def delete_uploads(db: sa.Connection, before: float) -> list[str]:
    old = artifacts.delete().where(artifacts.c.app == "", artifacts.c.created < before)
    return list(db.scalars(old.returning(artifacts.c.blob)))
