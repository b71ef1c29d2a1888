"""Queries on the versions of artifacts. Their bytes are blobs."""

from typing import NamedTuple

from callspan.protocols.records import ArtifactVersion

from .sessions import SessionKey
from .transaction import Transaction

_IN_SCOPE = "FROM callspan_artifacts WHERE app = ? AND user_id = ? AND session_id = ?"


class Stored(NamedTuple):
    version: ArtifactVersion
    blob: str


def add(db: Transaction, scope: SessionKey, name: str, new: Stored) -> ArtifactVersion:
    """Store the next version, whatever number `new` has."""
    row = {"app": scope.app, "user_id": scope.user, "session_id": scope.id, "name": name}
    while True:  # Another node may take the number first.
        number = db.value(f"SELECT max(version) + 1 {_IN_SCOPE} AND name = ?", *scope, name) or 0
        version = new.version.but(version=number)
        content = {"blob": new.blob, "body": version.encode().decode()}
        if db.insert(
            "callspan_artifacts", **row, **content, version=number, created=version.create_time
        ):
            return version


def versions(db: Transaction, scope: SessionKey, name: str) -> list[Stored]:
    rows = db.rows(f"SELECT body, blob {_IN_SCOPE} AND name = ? ORDER BY version", *scope, name)
    return [Stored(ArtifactVersion.model_validate_json(body), blob) for body, blob in rows]


def names(db: Transaction, *scopes: SessionKey) -> list[str]:
    return sorted({name for s in scopes for name in db.column(f"SELECT name {_IN_SCOPE}", *s)})


def delete(db: Transaction, scope: SessionKey, name: str | None) -> list[str]:
    """Delete one artifact or all of a scope, and return their blobs."""
    return db.column(
        f"DELETE {_IN_SCOPE} AND name = coalesce(?, name) RETURNING blob", *scope, name
    )


def delete_uploads(db: Transaction, before: float) -> list[str]:
    sql = "DELETE FROM callspan_artifacts WHERE app = '' AND created < ? RETURNING blob"
    return db.column(sql, before)
