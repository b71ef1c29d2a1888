"""The life of a call, from taking over its session to its last stored word."""

import asyncio
import logging
import time
from collections.abc import Coroutine
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any

from callspan.protocols.errors import (
    Conflict,
    Failure,
    HungUp,
    InvalidInput,
    Outage,
    Overloaded,
    Restarting,
    SessionNotFound,
)
from callspan.protocols.events import Event, Signal, new_id
from callspan.protocols.live import Ready
from callspan.protocols.negotiation import CallOptions
from callspan.protocols.records import CallNews, CallRecord

from . import logs
from .agent import App
from .call import Call
from .duplex import Duplex
from .failures import as_event, explain
from .feeds import Feeds
from .hub import Hub
from .inbox import TURN
from .journal import Journal
from .leases import DELETED, FLUSH, REPLACED, Leases
from .outlet import Link, PhoneLine
from .recorder import Recorder
from .recordings import Recordings
from .reports import Reports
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

    def end(self, reason: Failure) -> None:
        """The first reason given is the one that counts."""
        if not self.ending.done():
            self.ending.set_result(reason)


@dataclass
class Calls:
    """Holds one call per session, across all nodes. The newest wins."""

    sessions: Sessions
    hub: Hub
    feeds: Feeds
    leases: Leases
    recordings: Recordings
    reports: Reports
    limit: int
    stopping: asyncio.Event
    _newest: dict[int, _Held] = field(default_factory=dict, init=False)

    async def hold(self, app: App, session: Session, options: CallOptions, link: Link) -> Failure:
        """Run a call to its end, and return how it ended."""
        if self.stopping.is_set():
            raise Restarting
        if not set(options.modalities) <= app.modalities:
            raise InvalidInput(
                "This app can only serve TEXT. To give it a voice, install callspan's 'local' "
                "extra and enable speech."
            )
        earlier = self._newest.get(session.number)
        if not earlier and len(self._newest) >= self.limit:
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
        if isinstance(link, PhoneLine):  # Neither side holds anything above the line's rate.
            record.recording_rate = options.output_rate
        logs.call_id.set(record.id)
        held = self._newest[session.number] = _Held(record)
        try:
            async with AsyncExitStack() as stack:
                if earlier:
                    await self._answer(earlier, REPLACED)
                for name in (call_lease(record.id), _session_lease(session)):
                    await self.leases.seize(name, partial(self._answer, held))
                    stack.push_async_callback(self.leases.release, name)
                session = await self.sessions.find(session.number)  # The history may have grown.
                self.feeds.announce(await self.sessions.save_call(session, record))
                return await self._run(held, app, session, options, link)
        finally:
            if self._newest[session.number] is held:
                del self._newest[session.number]
            held.over.set()

    async def end_deleted(self, session: Session) -> None:
        with suppress(Outage):  # Then the call ends at its next event, which cannot be stored.
            await self.leases.ask(_session_lease(session), DELETED, _UNWIND_SECONDS)

    async def end_all(self, reason: Failure) -> None:
        for held in self._newest.values():
            held.end(reason)
        await self.over()

    async def over(self) -> None:
        """Wait until this node holds no call."""
        while self._newest:
            await next(iter(self._newest.values())).over.wait()

    async def _answer(self, held: _Held, request: str) -> None:
        if request != FLUSH:
            replaced = Conflict("Replaced by a newer socket on this session.")
            held.end(SessionNotFound() if request == DELETED else replaced)
            await held.over.wait()
        elif held.recorder:
            await held.recorder.flush()
            await self.recordings.share(held.record.id)

    async def _run(
        self, held: _Held, app: App, session: Session, options: CallOptions, link: Link
    ) -> Failure:
        record, timeline, author = held.record, Timeline(), app.agent.name
        sessions = self.sessions.patient()
        journal = Journal(record, author, link, session, sessions, self.hub, self.reports, held.end)
        duplex = Duplex(options, timeline, journal)

        def recording_failed(message: str) -> None:
            record.recording_error = message
            journal.save_record()
            duplex.playout.add_now(Event().noting(recordingError=message))

        greeting = bool(app.agent.greeting and options.greet)
        ready = Ready(**dict(options), call_id=record.id, greeting=greeting, recording=app.record)
        link.begin(ready, author, record.invocation_id)
        self.reports.call_began(record)
        async with asyncio.TaskGroup() as tasks:
            helpers = [tasks.create_task(duplex.playout.pump())]
            if app.record:
                recorder = self.recordings.start(record, timeline, recording_failed)
                journal.recorder = held.recorder = recorder
                helpers.append(tasks.create_task(recorder.keep_flushing()))
            call = Call(duplex, session, sessions, link)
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
        ending, end_time = held.ending.result(), time.time()
        if held.recorder:
            await held.recorder.close()
            await self.recordings.share(record.id, ended=True)
        await journal.settle()
        if ending.close_code == Failure.close_code:
            await journal.store(as_event(ending))
        record.status, record.end_time = "ended", end_time
        record.close_code, record.close_reason = ending.close_code, ending.reason
        self.reports.call_ended(record, journal.tool_events)
        try:
            self.feeds.announce(await sessions.save_call(session, record))
        except SessionNotFound:
            self.feeds.announce(CallNews.of(record, 0))
            await self.recordings.delete([record.id])
        return ending


def call_lease(call_id: str) -> str:
    return f"call/{call_id}"


def _session_lease(session: Session) -> str:
    return f"call-in/{session.number}"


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
    for number in count():
        if not number % TURN:
            await asyncio.sleep(0)
        for item in await link.receive():
            if item is Signal.CLOSE:
                await duplex.catch_up()
                return
            if delay := duplex.take(item):
                await delay


async def _speak(app: App, call: Call, duplex: Duplex) -> None:
    try:
        await app.live(call)
    except Exception as error:
        raise explain(error, "The agent") from None
    duplex.output.finish()
    await duplex.played()
    if duplex.parting.is_set():
        await asyncio.Future()  # `await_parting` ends the call, after a transfer if there is one.
