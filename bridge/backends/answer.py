"""The speaking half of the cascade: one reply, voiced clause by clause as it is written."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from dataclasses import dataclass
from time import monotonic

from callspan.protocols.events import Event
from callspan.protocols.records import ReplyDelay

from ..agent import Agent, Turn
from ..call import Call
from .clauses import Clauses
from .speech import Voice

# When the agent falls silent after a full stop, as before a slow tool, the clause is spoken.
_LULL_SECONDS = 0.25
# Synthesis stays this far ahead of playback. More would be wasted by an interruption.
_AHEAD_SECONDS = 8.0
_MAX_BACKLOG = 4096


@dataclass
class Question:
    message: Event
    ended: float
    """When the caller finished, on the call's clock."""
    recognition: float = 0.0


Guess = Callable[[], Awaitable[Question]]
"""A question that is still being recognised."""


class Answer:
    """Works towards a reply from the start, but lets nothing out while it is held."""

    def __init__(self, call: Call, voice: Voice | None) -> None:
        self._call, self._voice = call, voice
        self._released = asyncio.Event()
        self._pieces: asyncio.Queue[str | None] = asyncio.Queue(_MAX_BACKLOG)
        self._turn: Turn | None = None
        self._question: Question | None = None
        self._started = monotonic()
        self.begun = False
        """Whether the caller has been given any of it."""

    def release(self) -> None:
        self._released.set()

    def hold(self) -> None:
        self._released.clear()

    async def greet(self, greeting: str) -> None:
        async def pieces() -> AsyncGenerator[Event]:
            yield Event.of(greeting, partial=True)

        await self._give(pieces())

    async def reply(self, agent: Agent, question: Question | Guess) -> None:
        self._question = question if isinstance(question, Question) else await question()
        if self._question.message.parts or self._question.message.text:
            self._turn = await self._call.turn(self._question.message)
            self._started = monotonic()
            await self._give(agent.answer(self._turn))

    async def save_state(self) -> None:
        """Keep what the agent's code has changed, whether or not its words were heard."""
        for event in self._turn.take_state_changes() if self._turn else ():
            await self._call.send(event)

    async def _give(self, events: AsyncGenerator[Event]) -> None:
        async with asyncio.TaskGroup() as tasks:
            if self._voice:
                tasks.create_task(self._speak(self._voice))
            async with aclosing(events):
                await self._write(events)
            await self._pieces.put(None)
        await self._released.wait()
        await self.save_state()
        await self._call.send(Event(turn_complete=True))
        self.begun = True
        await self._call.played()

    async def _write(self, events: AsyncGenerator[Event]) -> None:
        streamed = False
        async for event in events:
            if not self._voice:
                await self._released.wait()
                self.begun = True
                await self._call.send(event)
                continue
            # A whole text after its deltas only repeats them.
            if event.text and (event.partial or not streamed):
                await self._pieces.put(event.text if event.partial else event.text + "\n")
            streamed = bool(event.partial) and (streamed or bool(event.text))
            if rest := _without_text(event):
                await self._released.wait()
                await self._call.send(rest)
            await asyncio.sleep(0)  # The agent may never wait by itself.

    async def _speak(self, voice: Voice) -> None:
        clauses, written, spoke = Clauses(), [], False
        while (piece := await self._next_piece(clauses)) is not None:
            written.append(piece)
            for clause in clauses.push(piece) if piece else clauses.flush():
                await self._say(voice, clause)
                spoke = True
        for clause in clauses.flush():
            await self._say(voice, clause)
            spoke = True
        await self._released.wait()
        text = "".join(written).strip()
        if text and not spoke:
            await self._call.send(Event.of(text))
        elif text and self._call.options.wants_text:
            await self._call.send(Event.spoken("", finished=True, content=Event.of(text).content))

    async def _next_piece(self, clauses: Clauses) -> str | None:
        """Return more text, an empty string for a lull, or None at the end."""
        if not self._pieces.empty():
            return self._pieces.get_nowait()
        try:
            async with asyncio.timeout(_LULL_SECONDS if clauses.looks_complete else None):
                return await self._pieces.get()
        except TimeoutError:
            return ""

    async def _say(self, voice: Voice, clause: str) -> None:
        await asyncio.sleep(self._call.unplayed - _AHEAD_SECONDS)
        asked, words = monotonic(), Event.spoken(clause)
        async with aclosing(voice.speak(clause.strip())) as frames:
            first = await anext(frames, None)
            made = monotonic()
            await self._released.wait()
            was_begun, self.begun, at = self.begun, True, self._call.now
            await self._call.send(words)
            if first:
                await self._call.send(first)
            async for frame in frames:
                await self._call.send(frame)
        if self._question and not was_begun:
            stages = self._question.recognition, asked - self._started, made - asked
            await self._call.report(ReplyDelay.of(at, at - self._question.ended, *stages))


def _without_text(event: Event) -> Event | None:
    """Return what remains to be sent of an event whose text is spoken."""
    if event.partial:
        return None
    if not event.content:
        return event
    others = [part for part in event.parts if part.text is None]
    rest = event.but(content=event.content.but(parts=others) if others else None)
    return rest if others or event.has_effects else None
