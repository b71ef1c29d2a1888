"""The life of a call, from taking over its session to its last stored word."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from callspan.protocols import sse
from callspan.protocols.errors import (
    Conflict,
    Failure,
    HungUp,
    InvalidInput,
    NotFound,
    Overloaded,
    SessionNotFound,
)
from callspan.protocols.events import Event, Signal, new_id
from callspan.protocols.live import Ready
from callspan.protocols.negotiation import CallOptions
from callspan.protocols.records import CallNews, CallRecord

from .agent import App
from .call import Call
from .duplex import Duplex
from .failures import as_event, explain
from .hub import Hub, News
from .journal import Journal
from .outlet import Link
from .recorder import Recorder
from .recordings import Recording, Recordings
from .sessions import Sessions
from .store.sessions import Session
from .timeline import Timeline

log = logging.getLogger(__name__)

# How long an agent gets to unwind after its cancellation before the call ends without it.
_UNWIND_SECONDS = 5.0


@dataclass
class _Held:
    record: CallRecord
    ending: asyncio.Future[Failure] = field(default_factory=asyncio.Future)
    over: asyncio.Event = field(default_factory=asyncio.Event)
    recorder: Recorder | None = None
    started: News | None = None

    def end(self, reason: Failure) -> None:
        """The first reason given is the one that counts."""
        if not self.ending.done():
            self.ending.set_result(reason)


class Calls:
    """Holds one call per session. The newest wins."""

    def __init__(self, sessions: Sessions, hub: Hub, recordings: Recordings, limit: int) -> None:
        self._sessions, self._hub, self._recordings, self._limit = sessions, hub, recordings, limit
        self._newest: dict[int, _Held] = {}
        self._by_id: dict[str, _Held] = {}

    async def hold(self, app: App, session: Session, options: CallOptions, link: Link) -> Failure:
        """Run a call to its end, and return how it ended."""
        if not set(options.modalities) <= app.modalities:
            raise InvalidInput(
                "This app can only serve TEXT. To give it a voice, install callspan's 'local' "
                "extra and enable speech."
            )
        earlier = self._newest.get(session.number)
        if not earlier and len(self._newest) >= self._limit:
            raise Overloaded("The server is at its limit of calls (max_calls). Try again later.")
        record = CallRecord(
            id=new_id(),
            app_name=app.name,
            user_id=session.key.user,
            session_id=session.key.id,
            modalities=options.modalities,
            start_time=time.time(),
            recording=app.record,
        )
        held = self._newest[session.number] = self._by_id[record.id] = _Held(record)
        try:
            if earlier:
                earlier.end(Conflict("Replaced by a newer socket on this session."))
                await earlier.over.wait()
            session = await self._sessions.find(session.number)  # The history may have grown.
            held.started = await self._announce(session, record)
            return await self._run(held, app, session, options, link)
        finally:
            del self._by_id[record.id]
            if self._newest[session.number] is held:
                del self._newest[session.number]
            held.over.set()

    async def end(self, session: Session, reason: Failure) -> None:
        if held := self._newest.get(session.number):
            held.end(reason)
            await held.over.wait()

    async def end_all(self, reason: Failure) -> None:
        while everyone := list(self._by_id.values()):
            for held in everyone:
                held.end(reason)
            await asyncio.gather(*(held.over.wait() for held in everyone))

    async def of_session(self, session: Session) -> list[CallRecord]:
        """List a session's calls, the oldest first."""
        return await self._with_status(self._sessions.calls(session))

    async def recent(self, app: str, user: str | None, limit: int) -> list[CallRecord]:
        """List an app's calls, of one user or of all, the newest first."""
        return await self._with_status(self._sessions.recent_calls(app, user, limit))

    async def _with_status(self, reading: Awaitable[list[CallRecord]]) -> list[CallRecord]:
        live = {call_id: held.record for call_id, held in self._by_id.items()}
        stored = await reading
        live |= {call_id: held.record for call_id, held in self._by_id.items()}
        return [
            live.get(call.id) or (call.but(status="cut_short") if call.status == "live" else call)
            for call in stored
        ]

    async def find(self, session: Session, call_id: str) -> CallRecord:
        for call in reversed(await self.of_session(session)):
            if call_id in (call.id, "latest"):
                return call
        raise NotFound("Call not found")

    async def recording(self, call: CallRecord) -> Recording:
        if (held := self._by_id.get(call.id)) and held.recorder:
            await held.recorder.flush()
        return await self._recordings.open(call.id)

    @asynccontextmanager
    async def follow(
        self, app: str, *, on_overflow: Callable[[], None]
    ) -> AsyncIterator[AsyncGenerator[bytes]]:
        """Give SSE bytes: the app's running calls, then each start and end."""

        async def chunks() -> AsyncGenerator[bytes]:
            batch = running
            while True:
                yield b"".join(news.message for news in batch)
                if not (batch := await subscription.take()):
                    return

        with self._hub.subscribe([_topic(app)], on_overflow) as subscription:
            running = [
                h.started for h in self._by_id.values() if h.started and h.record.app_name == app
            ]
            yield chunks()

    async def _announce(self, session: Session, record: CallRecord) -> News:
        last_event = await self._sessions.save_call(session, record)
        return self._publish(record, last_event)

    def _publish(self, record: CallRecord, last_event: int) -> News:
        news = News(sse.encode(CallNews.of(record, last_event).encode()))
        self._hub.publish(_topic(record.app_name), news)
        return news

    async def _run(
        self, held: _Held, app: App, session: Session, options: CallOptions, link: Link
    ) -> Failure:
        record, timeline = held.record, Timeline()
        author = app.agent.name
        journal = Journal(record, author, link, session, self._sessions, self._hub, held.ending)
        duplex = Duplex(options, timeline, journal)

        def recording_failed(message: str) -> None:
            record.recording_error = message
            duplex.playout.add_now(Event().noting(recordingError=message))

        greeting = bool(app.agent.greeting and options.greet)
        ready = Ready(**dict(options), call_id=record.id, greeting=greeting, recording=app.record)
        link.begin(ready, author, record.invocation_id)
        async with asyncio.TaskGroup() as tasks:
            helpers = [tasks.create_task(duplex.playout.pump())]
            if app.record:
                recorder = self._recordings.start(record.id, timeline, recording_failed)
                journal.recorder = held.recorder = recorder
                helpers.append(tasks.create_task(recorder.keep_flushing()))
            call = Call(duplex, session, self._sessions, link)
            await _race(
                held,
                _read(link, duplex),
                link.watch(),
                _speak(app, call, duplex),
                duplex.await_parting(),
            )
            await duplex.wind_up()
            for helper in helpers:
                helper.cancel()
        ending = held.ending.result()
        if ending.close_code == Failure.close_code:
            await journal.store(as_event(ending))
        if held.recorder:
            await held.recorder.close()
        await self._close_record(held, session, ending)
        return ending

    async def _close_record(self, held: _Held, session: Session, ending: Failure) -> None:
        record, last_event = held.record, 0
        record.status, record.end_time = "ended", time.time()
        record.close_code, record.close_reason = ending.close_code, ending.reason
        try:
            with suppress(SessionNotFound):
                last_event = await self._sessions.save_call(session, record)
        finally:
            held.started = None
            self._publish(record, last_event)
            log.info(
                "Call %s to %s ended: %d %s", record.id, record.app_name, ending.close_code, ending
            )


def _topic(app: str) -> str:
    return f"calls/{app}"


async def _race(held: _Held, *parts: Coroutine[Any, Any, None]) -> None:
    """Run a call's parts until one of them, or someone else, ends the call."""

    def note_ending(task: asyncio.Task[None]) -> None:
        error = None if task.cancelled() else task.exception()
        held.end(explain(error) if error else HungUp())

    # Not a TaskGroup, which would wait for ever on an agent that swallows its cancellation.
    tasks = [asyncio.create_task(part) for part in parts]
    for task in tasks:
        task.add_done_callback(note_ending)
    try:
        await asyncio.wait([held.ending])
    finally:
        for task in tasks:
            task.cancel()
        if (await asyncio.wait(tasks, timeout=_UNWIND_SECONDS))[1]:
            log.error("The agent of call %s ignores its cancellation", held.record.id)


async def _read(link: Link, duplex: Duplex) -> None:
    while True:
        for item in await link.receive():
            if item is Signal.CLOSE:
                await duplex.catch_up()
                return
            await duplex.receive(item)


async def _speak(app: App, call: Call, duplex: Duplex) -> None:
    try:
        await app.live(call)
    except Exception as error:
        raise explain(error, "The agent") from None
    duplex.output.finish()
    await duplex.played()
