"""The parts of a running server, put together once and shared by every API."""

import asyncio
import os
import tempfile
from collections.abc import AsyncIterator, Coroutine, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from callspan.protocols.errors import Failure, NotFound, Restarting, SessionNotFound

from .access import Access
from .agent import App
from .artifacts import Artifacts
from .calls import Calls
from .config import Settings
from .hub import Hub
from .recordings import Recordings
from .runs import Runs
from .sessions import Sessions
from .store.blobs import Blobs
from .store.database import MEMORY, Database
from .store.sessions import SessionKey
from .tickets import Tickets

T = TypeVar("T")


class Core:
    def __init__(
        self,
        settings: Settings,
        apps: Mapping[str, App | Failure],
        database: Database,
        access: Access,
        files: Path,
    ) -> None:
        """An app that could not be loaded is given as the failure that its users get."""
        self.settings = settings
        self.apps = {name: app for name, app in sorted(apps.items()) if isinstance(app, App)}
        self._broken = {name: app for name, app in apps.items() if isinstance(app, Failure)}
        self.hub = Hub()
        self.access = access
        self.tickets = Tickets()
        self.database = database
        self.sessions = Sessions(
            database, self.hub, Artifacts(database, Blobs(files / "artifacts"))
        )
        self.recordings = Recordings(files / "recordings", settings.min_free_mib * 2**20)
        self.runs = Runs(self.sessions, settings.run_timeout)
        self.calls = Calls(self.sessions, self.hub, self.recordings, settings.max_calls)
        self._tasks: set[asyncio.Task[Any]] = set()
        self._stopping = False

    def app(self, name: str) -> App:
        if self._stopping:
            raise Restarting
        if name in self._broken:
            raise Failure(str(self._broken[name]))
        if name not in self.apps:
            raise NotFound("App not found. GET /list-apps names those that are served.")
        return self.apps[name]

    async def database_answers(self) -> bool:
        try:
            await asyncio.wait_for(self.database.run(lambda db: db.exec_driver_sql("SELECT 1")), 2)
        except Exception:
            return False
        return True

    async def finish(self, work: Coroutine[Any, Any, T]) -> T:
        """Do work to its end, even if the request that wants it goes away."""
        return await asyncio.shield(self.spawn(work))

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Start work that the server waits for when it stops."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def delete_session(self, key: SessionKey) -> None:
        """Delete a session with all that it holds, if it exists."""

        async def delete() -> None:
            with suppress(SessionNotFound):
                session = await self.sessions.find(key)
                call_ids = await self.sessions.delete(session)
                await self.calls.end(session, SessionNotFound())
                await self.recordings.delete(call_ids)
                await self.runs.stop(session, SessionNotFound())
            await self.sessions.artifacts.of(key).delete_all()

        await self.finish(delete())

    async def stop(self) -> None:
        """End every call, run and feed, keeping what they have so far."""
        self._stopping = True
        await asyncio.gather(self.calls.end_all(Restarting()), self.runs.stop_all(Restarting()))
        self.hub.end_all()
        await asyncio.gather(*self._tasks, return_exceptions=True)


@asynccontextmanager
async def open_core(settings: Settings, apps: Mapping[str, App | Failure]) -> AsyncIterator[Core]:
    async with AsyncExitStack() as stack:
        database = await Database.open(settings.database_uri)
        stack.push_async_callback(database.close)
        files, keys = settings.data_dir, database
        if settings.database_uri == MEMORY:
            files = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="callspan-")))
            keys = await Database.open(settings.keys_uri)
            stack.push_async_callback(keys.close)
        # Whoever protected `adk api_server` with this variable must not lose that by switching.
        access = Access(keys, fixed_key=os.environ.get("ADK_API_TOKEN"))
        core = Core(settings, apps, database, access, files)
        stack.push_async_callback(core.recordings.close)
        sweeper = asyncio.create_task(access.keep_sweeping())
        stack.push_async_callback(asyncio.wait, [sweeper])
        stack.callback(sweeper.cancel)
        yield core
