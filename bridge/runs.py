"""A run answers one text turn, in a task that outlives the request which asked for it."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

from callspan.protocols.draft import Draft
from callspan.protocols.errors import (
    Conflict,
    Failure,
    SessionNotFound,
    TimedOut,
    TooLarge,
    UpstreamFailed,
)
from callspan.protocols.events import Event, new_id

from .agent import App, RunOptions, Turn
from .failures import as_event, explain
from .sessions import Sessions
from .short_call import answer_by_call
from .store.sessions import Session

MAX_EVENTS = 200_000
# A refusal that comes this quickly is still worth an HTTP status of its own.
_QUICK_REFUSAL = 2.0
_STOP_PATIENCE = 5.0


class Run:
    """The events of one answer, for whoever asked."""

    def __init__(self, app: App, session: Session, sessions: Sessions, invocation_id: str) -> None:
        self._app, self._session, self._sessions = app, session, sessions
        self.invocation_id = invocation_id
        self._events: list[Event] = []
        self._changed = asyncio.Event()
        self._draft = Draft()
        self._deadline: asyncio.Timeout | None = None
        self._stopped: Failure | None = None
        self._failure: Failure | None = None
        self.done = asyncio.Event()

    async def events(self) -> AsyncGenerator[Event]:
        """Give the agent's events as they come, and raise if the run fails."""
        given = 0
        while given < len(self._events) or not self.done.is_set():
            if given < len(self._events):
                given += 1
                yield self._events[given - 1]
            else:
                self._changed.clear()
                await self._changed.wait()
        if self._failure:
            raise self._failure

    async def begun(self, seconds: float) -> bool:
        """Wait for the first event or the end, and say whether it came in time."""
        with suppress(TimeoutError):
            if not self._events and not self.done.is_set():
                await asyncio.wait_for(self._changed.wait(), seconds)
            return True
        return False

    async def check_upstream(self) -> None:
        """Raise if a model refused before anything was answered."""
        if (
            await self.begun(_QUICK_REFUSAL)
            and isinstance(self._failure, UpstreamFailed)
            and not self._events
        ):
            raise self._failure

    def stop(self, reason: Failure) -> None:
        """Cancel the agent. What it has written so far is kept."""
        self._stopped = self._stopped or reason
        if self._deadline and not self._deadline.expired():
            self._deadline.reschedule(0)

    def end(self, failure: Failure | None) -> None:
        self._failure = failure
        self.done.set()
        self._changed.set()

    async def answer(
        self, pieces: AsyncGenerator[Event], turn: Turn, seconds: float
    ) -> Failure | None:
        """Run the agent, and store how that ended."""
        failure = None
        try:
            await self._stream(pieces, seconds)
        except (Exception, asyncio.CancelledError) as error:  # Only the agent cancels this task.
            failure = explain(error, "The agent")
        last = [*self._draft.finish(interrupted=bool(failure)), *turn.take_state_changes()]
        with suppress(SessionNotFound):
            for event in last:
                await self._emit(event)
            if failure:
                await self._sessions.emit(self._session, self._signed(as_event(failure)))
        return failure

    async def _stream(self, pieces: AsyncGenerator[Event], seconds: float) -> None:
        deadline = self._deadline = asyncio.timeout(0 if self._stopped else seconds)
        try:
            async with deadline, aclosing(pieces):
                async for piece in pieces:
                    if len(self._events) >= MAX_EVENTS:
                        raise TooLarge(f"The agent's reply has over {MAX_EVENTS:,} pieces.")
                    for event in self._draft.feed(piece):
                        await self._emit(event)
                    await asyncio.sleep(0)  # The agent may never wait by itself.
        except TimeoutError:
            if not deadline.expired():
                raise
            raise self._stopped or TimedOut(f"The agent took over {seconds:g} s.") from None
        finally:
            self._deadline = None

    async def _emit(self, event: Event) -> None:
        event = self._signed(event)
        if not (event.partial and event.attachments):  # Subscribers get no audio unasked.
            await self._sessions.emit(self._session, event)
        self._events.append(event)
        self._changed.set()

    def _signed(self, event: Event) -> Event:
        return event.signed(self._app.agent.name, self.invocation_id)


class Runs:
    """Lets one run at a time hold a session."""

    def __init__(self, sessions: Sessions, timeout: float) -> None:
        self._sessions, self._timeout = sessions, timeout
        self._running: dict[int, Run] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def start(
        self, app: App, session: Session, message: Event, options: RunOptions, *, wait: float
    ) -> Run:
        """Store the message and begin its answer. Wait this many seconds for a busy session."""
        try:
            async with asyncio.timeout(wait):
                while earlier := self._running.get(session.number):
                    await earlier.done.wait()
        except TimeoutError:
            raise Conflict(
                "The session is still answering. Send the message again later."
            ) from None
        message = message.but(invocation_id=message.invocation_id or f"e-{new_id()}")
        run = Run(app, session, self._sessions, message.invocation_id)
        self._running[session.number] = run
        accepted: asyncio.Future[Failure | None] = asyncio.Future()
        task = asyncio.create_task(self._hold(run, app, session, message, options, accepted))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        if refusal := await asyncio.shield(accepted):
            raise refusal
        return run

    async def stop(self, session: Session, reason: Failure) -> None:
        if run := self._running.get(session.number):
            run.stop(reason)
            with suppress(TimeoutError):
                await asyncio.wait_for(run.done.wait(), _STOP_PATIENCE)

    async def stop_all(self, reason: Failure) -> None:
        for run in self._running.values():
            run.stop(reason)
        await asyncio.gather(*self._tasks)

    async def _hold(
        self,
        run: Run,
        app: App,
        session: Session,
        message: Event,
        options: RunOptions,
        accepted: asyncio.Future[Failure | None],
    ) -> None:
        failure = None
        try:
            session = await self._sessions.find(session.number)
            turn = Turn(message, session, self._sessions, options)
            await self._sessions.emit(session, message)
            accepted.set_result(None)
            if app.agent.reply:
                pieces = app.agent.answer(turn)
            else:
                pieces = answer_by_call(
                    app.live, turn, session, self._sessions, audio=options.audio
                )
            failure = await run.answer(pieces, turn, self._timeout)
        except Exception as error:
            failure = explain(error)
            if not accepted.done():
                accepted.set_result(failure)
        finally:
            del self._running[session.number]
            run.end(failure)
