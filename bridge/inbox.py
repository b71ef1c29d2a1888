"""The queue from the caller to the agent."""

import asyncio
from collections import deque

from callspan.audio.frame import Frame
from callspan.protocols.events import Event, Signal
from callspan.protocols.live import Item

# Enough to ride out an agent's slow start. Beyond it the caller has to wait.
MAX_SECONDS = 60.0
# Whoever has this many items ready lets the other calls have a turn, so that a flood stalls none.
TURN = 25
# Every item counts for at least a frame, and an event for audio of about its own size.
_LEAST_SECONDS = 0.02
_BYTES_PER_SECOND = 48_000


def weigh(item: Item) -> float:
    """Return the room that an item takes in a queue, in seconds of audio."""
    if isinstance(item, Frame):
        return item.seconds if item.seconds > _LEAST_SECONDS else _LEAST_SECONDS
    if isinstance(item, Signal):
        return _LEAST_SECONDS
    return 5 * _LEAST_SECONDS + len(item.encode()) / _BYTES_PER_SECOND


class Inbox:
    """Holds items with their place on the call's clock, for one reader."""

    def __init__(self) -> None:
        self._items: deque[tuple[Item, float, float]] = deque()
        self._seconds = 0.0
        self._reader: asyncio.Future[None] | None = None
        self._room = asyncio.Event()
        self._loop = asyncio.get_running_loop()
        self.full = False

    @property
    def idle(self) -> bool:
        """Whether the agent has dealt with everything, and is waiting for more."""
        return self._reader is not None and not self._items

    def put(self, item: Item, at: float) -> None:
        weight = (
            item.seconds if type(item) is Frame and item.seconds >= _LEAST_SECONDS else weigh(item)
        )
        self._items.append((item, at, weight))
        self._seconds += weight
        self.full = self._seconds > MAX_SECONDS
        if self._reader and not self._reader.done():
            self._reader.set_result(None)

    async def room(self) -> None:
        while self.full:
            self._room.clear()
            await self._room.wait()

    async def get(self, patience: float | None = None) -> tuple[Item, float] | None:
        """Return the next item, or None if none comes within `patience` seconds."""
        if self._items and len(self._items) % TURN == 0:
            await asyncio.sleep(0)
        if not self._items:
            if self._reader:
                raise RuntimeError("Only one task at a time can listen to a call.")
            self._reader = self._loop.create_future()
            alarm = None if patience is None else self._loop.call_later(patience, self._wake_reader)
            try:
                await self._reader
            finally:
                self._reader = None
                if alarm:
                    alarm.cancel()
            if not self._items:
                return None
        item, at, weight = self._items.popleft()
        self._seconds -= weight
        if self.full and self._seconds <= MAX_SECONDS:
            self.full = False
            self._room.set()
        return item, at

    def unread_events(self) -> list[Event]:
        return [item for item, _, _ in self._items if isinstance(item, Event)]

    def _wake_reader(self) -> None:
        if self._reader and not self._reader.done():
            self._reader.set_result(None)
