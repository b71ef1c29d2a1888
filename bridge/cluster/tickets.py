"""Tickets that all nodes share."""

from contextlib import suppress

from callspan.protocols.errors import Outage

from ..tickets import Tickets
from .bus import Bus

_COUNT = """
local count = redis.call('INCR', KEYS[1])
if count == 1 then redis.call('PEXPIRE', KEYS[1], ARGV[1]) end
return count
"""


class SharedTickets(Tickets):
    """Without Redis, each node counts for itself, so that calls and runs still get in."""

    def __init__(self, bus: Bus) -> None:
        super().__init__()
        self._bus = bus

    async def count(self, name: str, seconds: float) -> int:
        try:
            return int(await self._bus.script(_COUNT, [name], _milliseconds(seconds)))
        except Outage:
            return await super().count(name, seconds)

    async def expire(self, name: str, seconds: float) -> None:
        await super().expire(name, seconds)
        with suppress(Outage):
            await self._bus.command("PEXPIRE", self._bus.prefix + name, _milliseconds(seconds))

    async def put(self, name: str, value: str, seconds: float) -> None:
        try:
            key = self._bus.prefix + name
            await self._bus.command("SET", key, value, "PX", _milliseconds(seconds))
        except Outage:
            await super().put(name, value, seconds)

    async def take(self, name: str) -> str | None:
        with suppress(Outage):
            if (value := await self._bus.command("GETDEL", self._bus.prefix + name)) is not None:
                return str(value.decode())
        return await super().take(name)


def _milliseconds(seconds: float) -> int:
    return round(seconds * 1000)
