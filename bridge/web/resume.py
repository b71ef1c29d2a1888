"""Keeps a call alive between sockets."""

import asyncio
from dataclasses import dataclass, field

from callspan.audio.frame import Frame
from callspan.protocols.errors import Conflict, Dropped, Failure, Stalled
from callspan.protocols.events import Event
from callspan.protocols.live import Arrival, LiveDialect, Presence, Progress, Ready
from callspan.protocols.negotiation import CallAddress, CallOptions
from callspan.protocols.replay import ACK_EVERY, Backlog

from .sockets import Connection

_MAX_BACKLOG_BYTES = 4 * 2**20


@dataclass
class _Leg:
    """One of the sockets that carry a call in turn."""

    connection: Connection
    received: int = 0
    played: float | None = None
    retired: asyncio.Future[Failure] = field(default_factory=asyncio.Future)


class ResumableLink:
    """While the caller is away it counts as far behind, so the agent's output waits."""

    lead = Connection.lead

    def __init__(self, first: Connection, dialect: LiveDialect, hold_seconds: float) -> None:
        self.dialect, self._hold_seconds = dialect, hold_seconds
        self._leg: _Leg | None = _Leg(first)
        self._next: _Leg | None = None
        self._changed = asyncio.Event()
        self._backlog = Backlog[bytes](_MAX_BACKLOG_BYTES)
        self._acknowledged = 0
        self._ready: Ready | None = None
        self._open = True
        self.first_retired = self._leg.retired

    def can_resume(self, address: CallAddress, options: CallOptions, *, extended: bool) -> bool:
        if not (self._open and self._ready) or extended != self.dialect.extended:
            return False
        if not extended:
            return set(options.modalities) == set(self._ready.modalities)
        known = address.resume == self._ready.call_id
        return known and self._backlog.can_replay_after(address.received)

    async def carry(self, connection: Connection, address: CallAddress) -> Failure:
        """Go on over a new socket, and return how that socket is to be closed."""
        if self._next:
            self._next.retired.set_result(_replaced())
        leg = self._next = _Leg(connection, address.received, address.played)
        if self._leg and not self._leg.retired.done():
            self._leg.retired.set_result(_replaced())  # Closing it ends the wait for its messages.
        self._changed.set()
        return await leg.retired

    def end(self, ending: Failure) -> None:
        for leg in (self._leg, self._next):
            if leg and not leg.retired.done():
                leg.retired.set_result(ending)

    def begin(self, ready: Ready, author: str, invocation_id: str) -> None:
        assert self._leg
        self._ready = ready
        for message in self.dialect.begin(ready, author, invocation_id):
            self._leg.connection.write(message)

    async def receive(self) -> list[Arrival]:
        if self._leg is None:
            return await self._await_return()
        try:
            message = await self._leg.connection.read()
        except Dropped as dropped:
            if not self._leg.retired.done():
                self._leg.retired.set_result(dropped)
            self._leg = None
            return [Presence.AWAY]
        items = self.dialect.decode(*message)
        if items and isinstance(items[0], Progress):
            self._backlog.acknowledge(items[0].received)
        if self.dialect.extended and self.dialect.received >= self._acknowledged + ACK_EVERY:
            self._acknowledged = self.dialect.received
            self._leg.connection.write(b'{"ack":%d}' % self._acknowledged)
        return items

    def send(self, item: Frame | Event) -> bool:
        message = self.dialect.encode(item)
        if self.dialect.extended or not self._leg:
            self._backlog.add(message)
        return self._leg.connection.write(message) if self._leg else True

    async def drain(self) -> None:
        while self._open and not self._leg:
            await self._wait_for_change()
        if self._leg:
            await self._leg.connection.drain()

    async def watch(self) -> None:
        try:
            while True:
                leg = self._leg
                if leg is None or leg.retired.done():
                    await self._wait_for_change()
                    continue
                try:
                    await leg.connection.watch(until=leg.retired)
                except (Stalled, Dropped):
                    # A dead network looks just like this, and that is what resuming is for.
                    leg.connection.abort()
                    if not leg.retired.done():
                        leg.retired.set_result(Dropped())
        finally:
            self._open = False
            self._changed.set()

    async def _wait_for_change(self) -> None:
        self._changed.clear()
        await self._changed.wait()

    async def _await_return(self) -> list[Arrival]:
        try:
            async with asyncio.timeout(self._hold_seconds):
                while not self._next:
                    await self._wait_for_change()
        except TimeoutError:
            raise Dropped from None
        assert self._ready
        leg, self._next = self._next, None
        self._leg = leg
        self._changed.set()
        if not self.dialect.extended:
            for message in self._backlog.after(0):
                leg.connection.write(message)
            self._backlog.acknowledge(self._backlog.sent)
            return [Presence.BACK]
        if not self._backlog.can_replay_after(leg.received):
            raise Conflict("Too much was missed to resume. Start a new call.")
        ready = self._ready.but(resumed=True, received=self.dialect.received)
        for message in (ready.as_message(), *self._backlog.after(leg.received)):
            leg.connection.write(message)
        return [Progress(leg.received, leg.played), Presence.BACK_WITHOUT_LOSS]


def _replaced() -> Failure:
    return Conflict("Replaced by a newer socket on this session.")
