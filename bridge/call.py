"""What a live agent sees, whoever is calling."""

import asyncio
from collections.abc import AsyncGenerator

from callspan.audio.frame import Frame
from callspan.audio.resample import Resampler
from callspan.protocols.events import Event, Signal
from callspan.protocols.records import ReplyDelay

from .agent import Turn
from .duplex import Duplex
from .sessions import Sessions
from .store.sessions import Session

_LONGEST_FRAME = 0.26


class Call:
    """One live connection. The agent's coroutine is cancelled when the caller hangs up."""

    def __init__(self, duplex: Duplex, session: Session, sessions: Sessions) -> None:
        self.app, self.user_id, self.session_id = session.key
        self.options = duplex.options
        self.position = 0.0
        """Where on the call's clock the audio that `listen` last gave ends."""
        self._duplex, self._session, self._sessions = duplex, session, sessions

    @property
    def now(self) -> float:
        """Seconds since the call began, as in its recording."""
        return self._duplex.timeline.now()

    @property
    def unplayed(self) -> float:
        """Seconds of the agent's audio that the caller has yet to hear."""
        return self._duplex.unplayed

    async def listen(
        self, rate: int, *, patience: float | None = None
    ) -> AsyncGenerator[Frame | Event | Signal]:
        """Give the caller's audio at this rate, with typed messages, images and signals.

        With `patience`, audio that stops arriving for so many seconds gives `AUDIO_STOPPED`.
        """
        duplex, resampler, wait = self._duplex, Resampler(rate), None
        while True:
            item, at = await duplex.inbox.get(wait) or (Signal.AUDIO_STOPPED, 0.0)
            if isinstance(item, Frame):
                self.position = at + item.seconds
                wait = patience and patience + item.seconds
                frame = resampler.push(item)
                if frame.seconds:
                    yield frame
                if duplex.timeline.reach(self.position):
                    duplex.playout.notice_clock_jump()
                continue
            duplex.output.just_interrupted = False
            if isinstance(item, Signal):
                wait = None
                if (tail := resampler.flush()).seconds:
                    yield tail
            elif not item.partial:
                duplex.typed = item
            yield item
            duplex.store_typed()

    async def send(self, item: Frame | Event) -> None:
        """Queue audio or an event for the caller. This does not wait for playback."""
        duplex = self._duplex
        if duplex.typed:
            duplex.store_typed()
        if not isinstance(item, Frame):
            if not isinstance(item, Event):
                raise TypeError(f"Call.send takes a Frame or an Event, not {type(item).__name__}.")
            duplex.output.send_event(item)
            await duplex.playout.room()
        elif item.seconds > _LONGEST_FRAME:
            for piece in item.split(0.2):
                await self.send(piece)
                await asyncio.sleep(0)  # Converting a long clip must not hold up other calls.
        elif duplex.output.send_audio(item):
            await asyncio.sleep(0)
            await duplex.playout.room()

    def interrupt(self) -> float:
        """End the reply at once, and return how many seconds of it were heard.

        Unplayed audio is dropped and the transcript is cut to the heard words. Stop whatever is
        sending first, or its next frame will begin a new reply.
        """
        return self._duplex.output.interrupt()

    async def played(self) -> None:
        """Wait until the caller has heard everything sent so far."""
        await self._duplex.played()

    async def turn(self, message: Event) -> Turn:
        """Return the session's state and history as they stand for this message."""
        self._duplex.store_typed()
        await self._duplex.playout.settle()
        return Turn(message, await self._sessions.find(self._session.number), self._sessions)

    async def report(self, delay: ReplyDelay) -> None:
        """Add a turn's reply delay to the call's record."""
        await self._duplex.outlet.report(delay)
