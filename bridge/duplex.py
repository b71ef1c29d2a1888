"""The server's side of a call: both directions, on one clock."""

import asyncio
from collections.abc import Awaitable, Callable

from callspan.audio.frame import Frame
from callspan.protocols.events import Event, Signal
from callspan.protocols.live import Arrival, Presence, Progress
from callspan.protocols.negotiation import CallOptions

from .inbox import Inbox
from .outlet import Outlet
from .output import Output
from .playout import Playout
from .timeline import Timeline

# Long messages are handled in pieces, so that other calls get their turn in between.
_LONGEST_FRAME = 1.0
_PARTING_SECONDS = 0.5


class Duplex:
    def __init__(self, options: CallOptions, timeline: Timeline, outlet: Outlet) -> None:
        self.options, self.timeline, self.outlet = options, timeline, outlet
        self.inbox = Inbox()
        self.playout = Playout(timeline, outlet)
        self.output = Output(options, timeline, self.playout, outlet)
        self.away = False
        self.parting = asyncio.Event()
        self.last_act: Callable[[], Awaitable[None]] | None = None
        self.typed: Event | None = None
        """The caller's event that the agent has in hand. It is stored once the agent reacts, so
        that a reply which it cuts short comes first in the history."""

    def take(self, item: Arrival) -> Awaitable[None] | None:
        """Take in what the caller sent. Nothing more may come before the result is awaited."""
        if type(item) is Frame and 0 < (seconds := item.seconds) <= _LONGEST_FRAME:
            start = self.timeline.place_caller(seconds)
            self.inbox.put(item, start)
            if self.outlet.note_caller(item, start):
                return self._flush()
        elif isinstance(item, Frame):
            return self._take_in_pieces(item)
        else:
            self._note(item)
        return self.inbox.room() if self.inbox.full else None

    async def receive(self, item: Arrival) -> None:
        """Take something in, waiting if the agent or the disk is far behind."""
        if delay := self.take(item):
            await delay

    async def _flush(self) -> None:
        await self.outlet.flush()
        await self.inbox.room()

    async def _take_in_pieces(self, frame: Frame) -> None:
        for piece in frame.split(_LONGEST_FRAME):
            await self.receive(piece)
            await asyncio.sleep(0)

    def _note(self, item: Event | Signal | Progress | Presence) -> None:
        if isinstance(item, Event | Signal):
            if isinstance(item, Signal):
                self.timeline.pause_caller()
            at = max(self.timeline.now(), self.timeline.caller_end)
            self.inbox.put(item.during(at, at) if isinstance(item, Event) else item, at)
            return
        if isinstance(item, Presence):
            self.away = item is Presence.AWAY
        match item:
            case Progress(played=float(seconds)):
                self.timeline.note_played(seconds)
            case Presence.AWAY:
                self.playout.hold()
            case Presence.BACK:
                self.timeline.note_played(self.playout.sent)
            case Presence.BACK_WITHOUT_LOSS:
                self.timeline.expect_late_caller()
        self.playout.notice_clock_jump()

    def store_typed(self) -> None:
        if self.typed:
            self.output.pass_on(self.typed)
            self.typed = None

    async def catch_up(self) -> None:
        """Give the agent a moment to deal with what came just before the caller's goodbye."""
        for _ in range(round(_PARTING_SECONDS / 0.01)):
            if self.inbox.idle and self.playout.settled:
                return
            await asyncio.sleep(0.01)

    @property
    def unplayed(self) -> float:
        return max(self.timeline.agent_end - self.timeline.playhead(), 0.0)

    async def played(self) -> None:
        await self.playout.empty()
        while (left := self.unplayed) > 0.001:
            await asyncio.sleep(min(left, 0.1))

    async def await_parting(self) -> None:
        """Return when the agent has asked to hang up, and its farewell is over."""
        await self.parting.wait()
        await self.output.turn_ended.wait()
        await self.played()
        if self.last_act:
            await self.last_act()

    async def wind_up(self) -> None:
        """Deliver what was still under way when the call ended."""
        self.output.hang_up()
        self.store_typed()
        for event in self.inbox.unread_events():
            if not event.partial:
                self.output.pass_on(event)
        await self.playout.empty()
