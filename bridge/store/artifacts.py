"""Queries on the versions of artifacts. Their bytes are blobs."""

from typing import NamedTuple

from callspan.protocols.records import ArtifactVersion

from .sessions import Session, SessionKey
from .transaction import Transaction

_IN_SCOPE = "FROM callspan_artifacts WHERE app = ? AND user_id = ? AND session_id = ?"


class Stored(NamedTuple):
    version: ArtifactVersion
    blob: str


class Held(NamedTuple):
    """A blob, and the artifact that it belongs to."""

    app: str
    user_id: str
    session_id: str
    name: str
    blob: str


_HELD = ", ".join(Held._fields)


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


def blobs(db: Transaction, scope: SessionKey, name: str | None) -> list[Held]:
    """List those of one artifact, or of all in a scope."""
    sql = f"SELECT {_HELD} {_IN_SCOPE} AND name = coalesce(?, name)"
    return list(map(Held._make, db.rows(sql, *scope, name)))


def uploads_before(db: Transaction, moment: float) -> list[Held]:
    sql = f"SELECT {_HELD} FROM callspan_artifacts WHERE app = '' AND created < ?"
    return list(map(Held._make, db.rows(sql, moment)))


def uploads_only_in(db: Transaction, session: Session) -> list[Held]:
    """List the user's uploads that this session refers to, and none of their others does."""
    referring = """SELECT DISTINCT session FROM callspan_events WHERE body LIKE ?
                   AND session IN (SELECT number FROM callspan_sessions WHERE user_id = ?)"""
    sql = "SELECT body FROM callspan_events WHERE session = ? AND body LIKE ?"
    text, user = "".join(db.column(sql, session.number, '%"fileUri":%')), session.key.user
    return [
        upload
        for upload in blobs(db, SessionKey("", user, ""), None)
        if upload.name in text
        and db.column(referring, f"%{upload.name}%", user) == [session.number]
    ]


def forget(db: Transaction, gone: list[Held]) -> None:
    for held in gone:
        db.change(f"DELETE {_IN_SCOPE} AND name = ? AND blob = ?", *held)
