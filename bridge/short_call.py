"""Lets an agent that only takes calls answer a run: one message, one turn, no waiting."""

import asyncio
import math
from collections.abc import AsyncGenerator

from callspan.audio.frame import Frame
from callspan.protocols.errors import TooLarge
from callspan.protocols.events import Blob, Event, Part
from callspan.protocols.media import PCM
from callspan.protocols.negotiation import CallOptions, Modality
from callspan.protocols.records import ReplyDelay

from .agent import Live, Turn
from .call import Call
from .duplex import Duplex
from .sessions import Sessions
from .store.sessions import Session
from .timeline import Timeline

_MAX_AUDIO_SECONDS = 1200


class _Collector:
    """An outlet that keeps the answer, and takes audio as played the moment it is sent."""

    lead = math.inf

    def __init__(self, timeline: Timeline, question_id: str) -> None:
        self._timeline, self._question_id = timeline, question_id
        self._asked = False  # Until then it is a greeting, and no part of the answer.
        self._seconds = 0.0
        self.answer: asyncio.Queue[Event | BaseException | None] = asyncio.Queue()

    def play(self, frame: Frame, at: float) -> bool:
        self._timeline.reach(at + frame.seconds)
        self._seconds += frame.seconds
        if self._seconds > _MAX_AUDIO_SECONDS:
            self.answer.put_nowait(TooLarge("The agent's spoken reply is over 20 minutes long."))
        elif self._asked:
            audio = Blob(data=frame.pcm, mime_type=f"{PCM};rate={frame.rate}")
            self.answer.put_nowait(Event.of(Part(inline_data=audio), partial=True))
        return False

    async def deliver(self, event: Event) -> None:
        if self._asked:
            self.answer.put_nowait(event)
        self._asked |= event.id == self._question_id

    def note_caller(self, frame: Frame, at: float) -> bool:
        return False

    # Nobody is listening and nothing is recorded, so there is nothing to wait for or take back.
    async def drain(self) -> None: ...
    async def flush(self) -> None: ...
    async def report(self, delay: ReplyDelay) -> None: ...
    def erase_agent_after(self, moment: float) -> None: ...


async def answer_by_call(
    live: Live, turn: Turn, session: Session, sessions: Sessions, *, audio: bool
) -> AsyncGenerator[Event]:
    timeline = Timeline()
    collector = _Collector(timeline, turn.message.id)
    options = CallOptions(modalities=[Modality.AUDIO if audio else Modality.TEXT], greet=False)
    duplex = Duplex(options, timeline, collector)
    files = [Part(inline_data=file) for file in turn.attachments]
    parts = [part for part in turn.message.parts if not (part.inline_data or part.file_data)]
    await duplex.receive(turn.message.but(content=Event.of(*parts, *files, author="user").content))

    async def run_agent() -> None:
        await live(Call(duplex, session, sessions))
        duplex.output.finish()
        await duplex.played()

    tasks = [asyncio.create_task(work) for work in (run_agent(), duplex.playout.pump())]
    tasks[0].add_done_callback(
        lambda task: collector.answer.put_nowait(None if task.cancelled() else task.exception())
    )
    try:
        using_tool = False
        while item := await collector.answer.get():
            if isinstance(item, BaseException):
                raise item
            yield item
            # Gemini completes a turn around each tool call, before the answer itself.
            if item.turn_complete and not using_tool:
                return
            if item.parts or item.text:
                using_tool = any(p.function_call or p.function_response for p in item.parts)
                using_tool &= not item.long_running_tool_ids
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
