"""A call's outlet: the caller, the history, the subscribers and the recording."""

import asyncio
from typing import Protocol

from callspan.audio.frame import Frame
from callspan.protocols import sse
from callspan.protocols.errors import Failure
from callspan.protocols.events import USER, Event
from callspan.protocols.live import AudioEvents, Item, Ready
from callspan.protocols.records import CallRecord, ReplyDelay

from .failures import explain
from .hub import Hub, News
from .recorder import AGENT, CALLER, Recorder
from .sessions import Sessions, audio_topic
from .store.sessions import Session


class Link(Protocol):
    """The connection to the caller, in whatever dialect."""

    lead: float

    async def begin(self, ready: Ready, author: str, invocation_id: str) -> None: ...

    async def receive(self) -> list[Item]:
        """Return what the next message holds, or raise how the call ends."""

    async def send(self, item: Frame | Event) -> None:
        """Wait while the caller is behind, and do nothing once it is gone."""

    async def watch(self) -> None:
        """Run for the length of the call, and raise if the caller stalls."""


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

    async def deliver(self, item: Frame | Event, at: float) -> None:
        if isinstance(item, Frame):
            self._note(AGENT, item, at)
            await self._link.send(item)
            return
        event = item.signed(self._author, self._record.invocation_id)
        # A caller has no use for its own messages, but it does for their transcript.
        if await self.store(event) and (not event.from_user or event.input_transcription):
            await self._link.send(event)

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

    async def note_caller(self, frame: Frame, at: float) -> None:
        self._note(CALLER, frame, at)
        if self.recorder and self.recorder.behind:
            await self.recorder.flush()

    def erase_agent_after(self, moment: float) -> None:
        if self.recorder:
            self.recorder.erase(AGENT, moment)

    async def report(self, delay: ReplyDelay) -> None:
        self._record.turns.append(delay)
        await self._sessions.save_call(self._session, self._record)

    def _note(self, channel: int, frame: Frame, at: float) -> None:
        if self.recorder:
            self.recorder.add(channel, frame, at)
        if self._hub.is_watched(self._listeners):
            event = self._audio_events[channel].encode(frame)
            self._hub.publish(self._listeners, News(sse.encode(event)))
