"""A call's outlet: the caller, the history, the subscribers and the recording."""

import asyncio

from callspan.audio.frame import Frame
from callspan.protocols import sse
from callspan.protocols.errors import Failure
from callspan.protocols.events import USER, Event
from callspan.protocols.live import AudioEvents
from callspan.protocols.records import CallRecord, ReplyDelay

from .failures import explain
from .hub import Hub, News
from .outlet import Link
from .recorder import AGENT, CALLER, Recorder
from .sessions import Sessions, audio_topic
from .store.sessions import Session


class Journal:
    def __init__(
        self,
        record: CallRecord,
        author: str,
        link: Link,
        session: Session,
        sessions: Sessions,
        hub: Hub,
        ending: asyncio.Future[Failure],
    ) -> None:
        self.lead = link.lead
        self.recorder: Recorder | None = None
        self._record, self._author, self._link = record, author, link
        self._session, self._sessions, self._hub, self._ending = session, sessions, hub, ending
        self._listeners = audio_topic(session)
        self._audio_events = [AudioEvents(name, record.invocation_id) for name in (USER, author)]

    def play(self, frame: Frame, at: float) -> bool:
        behind = self._link.send(frame)
        self._note(AGENT, frame, at)
        return behind

    async def drain(self) -> None:
        await self._link.drain()

    def note_caller(self, frame: Frame, at: float) -> bool:
        return self._note(CALLER, frame, at)

    async def flush(self) -> None:
        if self.recorder:
            await self.recorder.flush()

    async def deliver(self, event: Event) -> None:
        event = event.signed(self._author, self._record.invocation_id)
        # A caller has no use for its own messages, but it does for their transcript.
        wanted = not event.from_user or event.input_transcription
        if await self.store(event) and wanted and self._link.send(event):
            await self._link.drain()

    async def store(self, event: Event) -> bool:
        """Add an event to the history. A call whose history cannot be kept true is ended."""
        try:
            signed = event.signed(self._author, self._record.invocation_id)
            await self._sessions.emit(self._session, signed)
        except Exception as error:
            if not self._ending.done():
                self._ending.set_result(explain(error, "Storing an event"))
            return False
        return True

    def erase_agent_after(self, moment: float) -> None:
        if self.recorder:
            self.recorder.erase(AGENT, moment)

    async def report(self, delay: ReplyDelay) -> None:
        self._record.turns.append(delay)
        await self._sessions.save_call(self._session, self._record)

    def _note(self, channel: int, frame: Frame, at: float) -> bool:
        if self._listeners in self._hub.watched:
            event = self._audio_events[channel].encode(frame)
            self._hub.publish(self._listeners, News(sse.encode(event)))
        return self.recorder is not None and self.recorder.add(channel, frame, at)
