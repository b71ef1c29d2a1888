"""Named, versioned files of a session or a user, and uploads that no session owns yet."""

import mimetypes
import time
from collections.abc import Callable
from urllib.parse import quote, unquote

from callspan.protocols.errors import Forbidden, InvalidInput, NotFound
from callspan.protocols.events import Blob, Part, new_id
from callspan.protocols.records import ArtifactVersion
from callspan.protocols.wire import Json, check_id

from .store import artifacts as queries
from .store.blobs import Blobs
from .store.database import Database
from .store.sessions import Session, SessionKey

UPLOAD_BUCKET = "s3://nexent/"
_UPLOAD_FOLDER = "attachments"
_MAX_NAME_BYTES = 512


def content_type_of(name: str) -> str:
    return mimetypes.guess_type(f"/{name}")[0] or "application/octet-stream"


class _Store:
    def __init__(self, database: Database, blobs: Blobs) -> None:
        self._database, self._blobs = database, blobs

    async def _purge(self, listing: Callable[..., list[queries.Held]], *arguments: object) -> None:
        """Blobs go before their rows, so that after a failure they can still be found."""
        if listed := await self._database.run(listing, *arguments):
            await self._blobs.delete(held.blob for held in listed)
            await self._database.run(queries.forget, listed)


class Files(_Store):
    """The artifacts that one session sees. A name that starts with `user:` is the user's."""

    def __init__(self, key: SessionKey, database: Database, blobs: Blobs) -> None:
        super().__init__(database, blobs)
        self._key = key

    async def save(
        self, name: str, part: Part | Blob | str, metadata: Json | None = None
    ) -> ArtifactVersion:
        """Store a new version."""
        if isinstance(part, str | Blob):
            part = Part(text=part) if isinstance(part, str) else Part(inline_data=part)
        if part == Part():
            raise InvalidInput("The artifact is empty. Send a part with text or inlineData.")
        scope, file = self._scope(name), part.inline_data
        version = ArtifactVersion(
            version=0,
            create_time=time.time(),
            custom_metadata=metadata or {},
            raw=file is not None,
            mime_type=file.mime_type if file else None,
            display_name=file.display_name if file else None,
        )
        stored = queries.Stored(version, blob=new_id())
        await self._blobs.put(stored.blob, file.data if file else part.encode())
        try:
            return await self._database.run(queries.add, scope, name, stored)
        except Exception:
            await self._blobs.delete([stored.blob])
            raise

    async def load(self, name: str, version: int | None = None) -> Part:
        """Return a version, by default the newest."""
        found, blob = await self._find(name, version)
        data = await self._blobs.get(blob)
        if not found.raw:
            return Part.model_validate_json(data)
        return Part(
            inline_data=Blob(data=data, mime_type=found.mime_type, display_name=found.display_name)
        )

    async def describe(self, name: str, version: int | None = None) -> ArtifactVersion:
        return (await self._find(name, version)).version

    async def versions(self, name: str) -> list[ArtifactVersion]:
        return [
            s.version for s in await self._database.run(queries.versions, self._scope(name), name)
        ]

    async def names(self) -> list[str]:
        return await self._database.run(queries.names, self._key, self._key._replace(id=""))

    async def delete(self, name: str) -> None:
        await self._purge(queries.blobs, self._scope(name), name)

    async def delete_all(self) -> None:
        """Delete the session's own artifacts. The user's stay."""
        await self._purge(queries.blobs, self._key, None)

    async def _find(self, name: str, version: int | None) -> queries.Stored:
        for stored in reversed(await self._database.run(queries.versions, self._scope(name), name)):
            if version in (None, stored.version.version):
                return stored
        raise NotFound("Artifact not found")

    def _scope(self, name: str) -> SessionKey:
        for step in name.removeprefix("user:").split("/"):
            check_id(step, "Each part of an artifact's name")
        if len(name.encode()) > _MAX_NAME_BYTES:
            raise InvalidInput(f"An artifact's name may take at most {_MAX_NAME_BYTES} bytes.")
        return self._key._replace(id="") if name.startswith("user:") else self._key


class Artifacts(_Store):
    def of(self, key: SessionKey) -> Files:
        return Files(key, self._database, self._blobs)

    async def save_upload(self, user: str, file: Blob) -> str:
        """Store a file for later messages, and return the address that names it."""
        name = new_id()
        await self._uploads(user).save(name, file)
        return f"{UPLOAD_BUCKET}{_UPLOAD_FOLDER}/{quote(user, safe='')}/{name}"

    async def load_upload(self, address: str, user: str | None) -> Blob:
        """Return an upload of this user, or of anyone. The address is never fetched."""
        try:
            owner, name = _parse_upload(address)
            if user not in (None, owner):
                raise Forbidden("That upload belongs to another user.")
            file = (await self._uploads(owner).load(name)).inline_data
        except NotFound:
            raise InvalidInput("An attachment names no upload. Upload the file first.") from None
        assert file
        return file

    async def delete_upload(self, address: str) -> None:
        owner, name = _parse_upload(address)
        await self._uploads(owner).delete(name)

    async def delete_uploads(self, before: float) -> None:
        await self._purge(queries.uploads_before, before)

    async def delete_uploads_of(self, session: Session) -> None:
        await self._purge(queries.uploads_only_in, session)

    def _uploads(self, user: str) -> Files:
        return self.of(SessionKey("", user, ""))


def _parse_upload(address: str) -> tuple[str, str]:
    match address.removeprefix(UPLOAD_BUCKET).removeprefix("/nexent/").split("/"):
        case ["attachments", owner, name]:
            return check_id(unquote(owner), "An upload's owner"), name
    raise NotFound
